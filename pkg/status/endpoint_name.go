package status

import (
	"context"
	"net"
	"net/netip"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/haproxy"
)

// lookup is what the workstation makes of the controlPlaneEndpoint's name.
type lookup struct {
	addresses []netip.Addr
	failed    bool
}

func lookUp(ctx context.Context, name string) lookup {
	if name == "" {
		return lookup{}
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	found, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", name) // no address says as much
	var result lookup
	for _, address := range found {
		// Loopback is a tunnel, which says nothing of where the name leads others.
		if !address.IsLoopback() {
			result.addresses = append(result.addresses, address.Unmap())
		}
	}
	result.failed = len(result.addresses) == 0
	return result
}

func (s *survey) insideMachines() []cluster.Machine {
	var machines []cluster.Machine
	for _, n := range s.nodes {
		if n.inside != nil {
			machines = append(machines, n.Machine)
		}
	}
	return machines
}

func (s *survey) endpointFindings() check.Findings {
	machines := s.insideMachines()
	workstation := cluster.Machine{Name: "this workstation", EndpointAddresses: s.lookup.addresses}
	return append(check.UnresolvedEndpoint(s.state, machines),
		check.EndpointProblems(s.state, append(machines, workstation)...)...)
}

// endpointUnresolved means that nobody who was asked knows the name.
func (s *survey) endpointUnresolved() bool {
	return s.lookup.failed &&
		!slices.ContainsFunc(s.insideMachines(), func(m cluster.Machine) bool { return len(m.EndpointAddresses) > 0 })
}

// unlistedBy names the nodes whose API server is missing from an haproxy static pod of the given one.
func (s *survey) unlistedBy(n *node) []string {
	if n.inside == nil {
		return nil
	}
	var (
		servers  []haproxy.Server
		unlisted []string
	)
	for _, other := range s.nodes {
		if endpoint, known := other.APIEndpoint(); known {
			servers = append(servers, haproxy.Server{Name: other.Name, Endpoint: endpoint})
		}
	}
	for _, server := range servers {
		if slices.ContainsFunc(n.inside.balancers, func(pod *haproxy.Pod) bool { return pod.Lacks(server, servers) }) {
			unlisted = append(unlisted, server.Name)
		}
	}
	return unlisted
}
