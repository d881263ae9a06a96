package check

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/cluster"
)

// endpointIsNode reports the nodes to which alone the endpoint leads.
func endpointIsNode(state *cluster.State, machines []cluster.Machine) Findings {
	var findings Findings
	host, _ := state.Config.Endpoint()
	literal, _ := netip.ParseAddr(host)
	for _, node := range state.ControlPlane() {
		problem := "is this node's own address"
		if !slices.Contains(node.OwnAddresses(), literal) {
			witness, found := witnessAgainst(node, host, machines)
			if !found {
				continue
			}
			problem = fmt.Sprintf("is a name for this node alone (%s, on %s)",
				witness.EndpointAddresses[0], witness.Name)
		}
		findings = append(findings, EndpointIsNode.Warn(node.Name,
			fmt.Sprintf("controlPlaneEndpoint %s %s, so clients lose the cluster when it is down",
				state.Config.ControlPlaneEndpoint, problem),
			"move it to a load balancer or a VIP, with `"+setEndpoint+" HOST:PORT`")...)
	}
	return findings
}

// witnessAgainst finds a machine on which the name leads to the node and nowhere else. Some installers have each
// control-plane node map the name to itself, so the node's own word counts only where no other machine has one.
func witnessAgainst(node *cluster.Node, name string, machines []cluster.Machine) (cluster.Machine, bool) {
	own := node.OwnAddresses()
	witnesses := slices.DeleteFunc(slices.Clone(machines), func(m cluster.Machine) bool {
		return len(m.EndpointAddresses) == 0
	})
	alone := len(witnesses) == 1
	for _, m := range witnesses {
		itself := m.Name == node.Name
		leadsThere := all(m.EndpointAddresses, func(address netip.Addr) bool {
			return slices.Contains(own, address) || itself && address.IsLoopback() && sameHost(name, node.Name)
		})
		if leadsThere && (!itself || alone) {
			return m, true
		}
	}
	return cluster.Machine{}, false
}

// UnresolvedEndpoint reports machines that do not know the endpoint's name.
func UnresolvedEndpoint(state *cluster.State, machines []cluster.Machine) Findings {
	var findings Findings
	for _, m := range machines {
		if name := state.EndpointName(); name != "" && len(m.EndpointAddresses) == 0 {
			findings = append(findings, EndpointUnresolved.Warn(m.Name,
				fmt.Sprintf("it cannot resolve the controlPlaneEndpoint's name, %s, "+
					"so where that leads from there is not known", name),
				fmt.Sprintf("make `getent ahosts %s` work there, by DNS or in /etc/hosts", name))...)
		}
	}
	return findings
}

// endpointOutage says why the endpoint may lead nowhere while one of the machines is stopped, or is empty.
func endpointOutage(host string, machines []cluster.Machine) string {
	literal, err := netip.ParseAddr(host)
	resolved, toItself := false, ""
	for _, from := range machines {
		addresses := from.EndpointAddresses
		if err == nil {
			addresses = []netip.Addr{literal}
		}
		resolved = resolved || len(addresses) > 0
		for _, holder := range machines {
			switch itself := holder.Name == from.Name; {
			case itself && err != nil && all(addresses, holder.Holds):
				toItself = holder.Name
			case holder.Name == host, all(addresses, func(a netip.Addr) bool {
				return holder.Addresses[a] != "" && (itself || !a.IsLoopback())
			}):
				return "the endpoint's address is on " + holder.Name +
					", and may stay there while its API server is stopped"
			}
		}
	}
	switch {
	case toItself != "":
		return fmt.Sprintf("on %s the endpoint's name leads to that node itself, and for other clients it may too",
			toItself)
	case !resolved && len(machines) > 0:
		return "no control-plane node resolves the endpoint's name, which may be one node's"
	}
	return ""
}

// all reports whether there are addresses, and the test holds for each.
func all(addresses []netip.Addr, holds func(netip.Addr) bool) bool {
	return len(addresses) > 0 &&
		!slices.ContainsFunc(addresses, func(address netip.Addr) bool { return !holds(address) })
}
