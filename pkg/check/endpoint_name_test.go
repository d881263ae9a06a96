package check

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// namedEndpoint is n1 to n3 at 10.0.0.1 and so on, each with the addresses that the endpoint's name has there.
// n2 holds 10.0.0.100.
func namedEndpoint(views [3]string) (*cluster.State, []cluster.Machine) {
	state := &cluster.State{
		Config: kubeadm.ClusterConfiguration{ControlPlaneEndpoint: "api:6443"}, Nodes: map[string]*cluster.Node{},
	}
	var machines []cluster.Machine
	for i, view := range views {
		name, own := fmt.Sprint("n", i+1), fmt.Sprint("10.0.0.", i+1)
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{kubeadm.APIEndpointAnnotation: own + ":6443"}},
		}
		state.Nodes[name] = &cluster.Node{
			Name:   name,
			Object: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}},
			Pods:   map[string]*corev1.Pod{kubeadm.APIServer: pod},
		}
		machine := cluster.Machine{
			Name:      name,
			Addresses: map[netip.Addr]string{netip.MustParseAddr(own): "eth0", netip.MustParseAddr("127.0.0.1"): "lo"},
		}
		for address := range strings.FieldsSeq(view) {
			machine.EndpointAddresses = append(machine.EndpointAddresses, netip.MustParseAddr(address))
		}
		machines = append(machines, machine)
	}
	machines[1].Addresses[netip.MustParseAddr("10.0.0.100")] = "eth0"
	return state, machines
}

func TestEndpointThatIsAName(t *testing.T) {
	everywhere := func(view string) [3]string { return [3]string{view, view, view} }
	for name, test := range map[string]struct {
		views          [3]string
		isNode, outage string
	}{
		"the first node":           {everywhere("10.0.0.1"), "n1", "address is on n1"},
		"loopback on the first":    {[3]string{"127.0.1.1", "10.0.0.1", "10.0.0.1"}, "n1", "address is on n1"},
		"one stale hosts file":     {[3]string{"10.0.0.200", "10.0.0.200", "10.0.0.1"}, "n1", "address is on n1"},
		"a virtual address":        {everywhere("10.0.0.100"), "", "address is on n2"},
		"a balancer":               {everywhere("10.0.0.200"), "", ""},
		"round robin":              {everywhere("10.0.0.1 10.0.0.2 10.0.0.3"), "", ""},
		"each node itself":         {[3]string{"10.0.0.1", "10.0.0.2", "10.0.0.3"}, "", "leads to that node itself"},
		"loopback on each":         {everywhere("127.0.0.1"), "", "leads to that node itself"},
		"known only to the first":  {[3]string{"10.0.0.1"}, "n1", "on n1"},
		"known to none of the set": {everywhere(""), "", "no control-plane node resolves"},
	} {
		state, machines := namedEndpoint(test.views)
		isNode := ""
		for _, finding := range EndpointProblems(state, machines...) {
			isNode += finding.Node
		}
		outage := OutageReason(state.Config, machines, 3)
		if isNode != test.isNode || !strings.Contains(outage, test.outage) || (outage == "") != (test.outage == "") {
			t.Errorf("%s: it is the node %q, and the outage is %q", name, isNode, outage)
		}
	}
}
