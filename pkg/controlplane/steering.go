package controlplane

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/apiport"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

var (
	//go:embed steering.sh
	steeringOwnScript string
	//go:embed request.sh
	requestScript string

	steeringScript = processesScript + requestScript + steeringOwnScript

	loopback = netip.MustParseAddr("127.0.0.1")
)

const (
	// refusalLimit ends a refusal even if the server never calls itself ready, since it may serve all the same.
	refusalLimit = 90 * time.Second
	// steeringGrace is how long the steering of a server that is back may take to end by itself.
	steeringGrace = 15 * time.Second
)

// Steering keeps new connections from a node's API server while it is down or not yet ready.
type Steering struct {
	apiport.Rules
	// own is where the server is advertised.
	own netip.AddrPort
	// probe is the URL by which the node sees that its server is ready, and kubectl the program that may be needed
	// for that.
	probe, kubectl string
	relayProgram   string
	servesLoopback bool
}

// NewSteering returns the steering that refuses connections to the API server of that manifest.
// endpoint holds the controlPlaneEndpoint's addresses, since a virtual one may move to the node.
func NewSteering(
	machine cluster.Machine, server *corev1.Pod, own netip.AddrPort, endpoint []netip.Addr, kubectl string,
) Steering {
	flags := kubeadm.ContainerFlags(kubeadm.ComponentContainer(server, kubeadm.APIServer))
	s := Steering{own: own, kubectl: kubectl, servesLoopback: true, Rules: apiport.Rules{
		Mode: apiport.Refuse, Port: apiPort(flags), Direct: []netip.Addr{own.Addr()}, Service: serviceAddress(flags),
		Addresses: slices.Concat(machineAddresses(machine), endpoint), DirectForAll: !runsAsRoot(server),
	}}
	// A load balancer on the node may use the same port at another address.
	written, _ := flags.Get("bind-address")
	if bound, err := netip.ParseAddr(written); err == nil && !bound.IsUnspecified() {
		s.Addresses, s.Direct, s.servesLoopback = []netip.Addr{bound}, append(s.Direct, bound), false
	}
	// An API server becomes ready only by calling itself, on loopback or where it is bound.
	s.Addresses = slices.DeleteFunc(s.Addresses, netip.Addr.IsLoopback)
	s.Addresses = slices.Compact(slices.SortedFunc(slices.Values(s.Addresses), netip.Addr.Compare))
	s.probe, _ = HealthURL(server)
	// A probe by name most likely asks localhost.
	probed, _ := netip.ParseAddr(kubeadm.URLHost(s.probe))
	s.Direct = append(s.Direct, cmp.Or(probed, loopback))
	return s
}

func runsAsRoot(server *corev1.Pod) bool {
	var user *int64
	if pod := server.Spec.SecurityContext; pod != nil {
		user = pod.RunAsUser
	}
	if container := kubeadm.ComponentContainer(server, kubeadm.APIServer).SecurityContext; container != nil {
		user = cmp.Or(container.RunAsUser, user)
	}
	return user == nil || *user == 0
}

// machineAddresses lists those at which another machine may reach this one. IPVS gives it every Service's too.
func machineAddresses(machine cluster.Machine) []netip.Addr {
	all := slices.SortedFunc(maps.Keys(machine.Addresses), netip.Addr.Compare)
	return slices.DeleteFunc(all, func(a netip.Addr) bool {
		return !a.IsGlobalUnicast() || machine.Addresses[a] == "kube-ipvs0"
	})
}

func apiPort(flags kubeadm.Flags) uint16 {
	written, _ := flags.Get("secure-port")
	port, _ := strconv.ParseUint(written, 10, 16) // the default if unset
	return cmp.Or(uint16(port), kubeadm.DefaultAPIPort)
}

// serviceAddress returns the address of the Service kubernetes, which is the first of the first range.
func serviceAddress(flags kubeadm.Flags) netip.AddrPort {
	ranges, _ := flags.Get("service-cluster-ip-range")
	first, _, _ := strings.Cut(ranges, ",")
	subnet, err := netip.ParsePrefix(first)
	if err != nil {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(subnet.Masked().Addr().Next(), 443)
}

// input is steering.sh's.
func (s Steering) input() []string {
	input := slices.Concat([]string{"mode " + string(s.Mode)}, prefixed("nft ", s.NFTables()),
		prefixed("iptables ", s.IPTables()))
	if s.Mode.ReachesPeer() {
		input = append(input, "relay-to "+s.Peer.String(), "relay-program "+s.relayProgram,
			fmt.Sprint("relay-port ", s.RelayPort))
	}
	for _, address := range s.RelayAddresses() {
		input = append(input, "relay-listen "+address.String())
	}
	if s.probe != "" {
		input = append(input, "probe "+probeWords(s.probe), "kubectl "+s.kubectl)
	}
	return input
}

func prefixed(prefix string, lines []string) []string {
	var result []string
	for _, line := range lines {
		result = append(result, prefix+line)
	}
	return result
}

// Start steers until the node's API server is ready. It is for one that does not run yet: a script that stops one
// starts the steering itself.
func (s Steering) Start(ctx context.Context, on *host.Host) error {
	return s.start(ctx, on, retry.Stretch(ctx, refusalLimit))
}

func (s Steering) start(ctx context.Context, on *host.Host, limit time.Duration) error {
	_, err := steer(ctx, on, s.input(), "start", seconds(limit))
	return err
}

// StopSteering takes away whatever steers the node's API port.
func StopSteering(ctx context.Context, on *host.Host) error {
	_, err := steer(ctx, on, nil, "stop")
	return err
}

// FinishSteering is StopSteering for a node whose API server is back. It lets the node see that for itself first.
func FinishSteering(ctx context.Context, on *host.Host) error {
	_, err := steer(ctx, on, nil, "await", seconds(steeringGrace))
	return err
}

func steer(ctx context.Context, on *host.Host, input []string, args ...string) ([]byte, error) {
	return on.Run(ctx, host.Script{
		Name: "api-port", Text: steeringScript, Args: args, Stdin: []byte(strings.Join(input, "\n")), Waits: true,
	})
}

func seconds(duration time.Duration) string { return fmt.Sprint(math.Ceil(duration.Seconds())) }
