package controlplane

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/cpjoin/cpjoin/pkg/apiport"
	"github.com/cpjoin/cpjoin/pkg/cluster"
)

var (
	ownAddress = netip.MustParseAddrPort("192.0.2.1:6443")
	ownMachine = cluster.Machine{ForwardsIPv4: true, Addresses: map[netip.Addr]string{
		ownAddress.Addr(): "eth0", loopback: "lo", netip.IPv6Loopback(): "lo",
		netip.MustParseAddr("fe80::1"): "eth0", netip.MustParseAddr("10.96.0.7"): "kube-ipvs0",
	}}
)

func serverWith(flags ...string) *corev1.Pod {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{
		Command: append([]string{"kube-apiserver", "--service-cluster-ip-range=10.96.0.0/12,fd00::/112"}, flags...),
		ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{
			Host: "192.0.2.1", Port: intstr.FromInt(6443),
		}}},
	}}}}
	pod.Name = "kube-apiserver"
	return pod
}

func TestWhichAddressesAreSteered(t *testing.T) {
	virtual := []netip.Addr{netip.MustParseAddr("192.0.2.100")}
	for flag, want := range map[string]string{
		"--v=2": "[192.0.2.1 192.0.2.100]", "--bind-address=0.0.0.0": "[192.0.2.1 192.0.2.100]",
		"--bind-address=192.0.2.1": "[192.0.2.1]", "--bind-address=127.0.0.1": "[]",
	} {
		got := NewSteering(ownMachine, serverWith(flag), ownAddress, virtual, "")
		if fmt.Sprint(got.Addresses) != want || got.Service.String() != "10.96.0.1:443" {
			t.Errorf("%s: got %v and %s, want %s", flag, got.Addresses, got.Service, want)
		}
	}
}

func TestAServerThatIsNotRootStillReachesItself(t *testing.T) {
	server := serverWith("--bind-address=192.0.2.1")
	server.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(999))}
	steering := NewSteering(ownMachine, server, ownAddress, nil, "")
	steering.Mode, steering.Peer = apiport.Forward, netip.MustParseAddrPort("192.0.2.2:6443")
	if rules := strings.Join(steering.NFTables(), "\n"); strings.Contains(rules, "sent-late") {
		t.Errorf("its own connections would go to the peer:\n%s", rules)
	}
}

func TestTheWayOfForwarding(t *testing.T) {
	both := map[apiport.Mode]bool{apiport.Forward: true, apiport.Relay: true}
	for name, test := range map[string]struct {
		found           firewall
		modes, obstacle string
		relaysLoopback  bool
	}{
		"a usual host":     {firewall{loads: both, relayProgram: "p", callsItselfOnV6: true}, "[forward relay]", "", true},
		"no IPv6":          {firewall{loads: both, relayProgram: "p"}, "[forward relay]", "", false},
		"no relay":         {firewall{loads: both, callsItselfOnV6: true}, "[forward]", "", false},
		"a firewall":       {firewall{loads: both, relayProgram: "p", dropsForwarded: true}, "[relay]", "", false},
		"both are lacking": {firewall{loads: both, dropsForwarded: true}, "[]", "does not forward packets", false},
		"no rule loads":    {firewall{relayProgram: "p"}, "[]", "neither nft nor iptables", false},
	} {
		f := Forwarding{
			LeavesLoopback: true, node: &cluster.Node{Machine: ownMachine}, peers: map[*cluster.Node]netip.AddrPort{{}: {}},
			base: NewSteering(ownMachine, serverWith(), ownAddress, nil, ""),
		}
		f.base.RelayPort = firstRelayPort
		f.decide(test.found)
		if fmt.Sprint(f.modes) != test.modes || !strings.Contains(f.Obstacle, test.obstacle) ||
			(f.Obstacle == "") != (test.obstacle == "") || f.LeavesLoopback == test.relaysLoopback ||
			strings.Contains(fmt.Sprint(f.base.Addresses), "127.0.0.1") != test.relaysLoopback {
			t.Errorf("%s: got %v on %v, and %q", name, f.modes, f.base.Addresses, f.Obstacle)
		}
	}
}
