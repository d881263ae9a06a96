package remove

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/survey"
)

// In a larger cluster, a worker gets a helper pod only if it is connected straight to the node's API server.
const allEnteredUpTo = 50

// checkNodes asks each kubelet where it sends its requests, which needs no helper pod,
// and each node what names mean there.
func (j *job) checkNodes(ctx context.Context, address apiAddress, clients map[netip.Addr]bool) error {
	nodes, err := cluster.AllNodes(ctx, j.Session.Client)
	if err != nil {
		return err
	}
	return survey.EachNode(ctx, 0, nodes, func(node *cluster.Node, ctx context.Context) error {
		if node.Name == j.options.Name || !node.Ready() {
			return nil
		}
		connected := slices.ContainsFunc(node.OwnAddresses(), func(own netip.Addr) bool { return clients[own] })
		names := namesAt(address.port, j.checkKubelet(ctx, node.Name, address), j.State.EndpointAddress())
		if len(names) > 0 && (connected || len(nodes) <= allEnteredUpTo || node.InControlPlane()) {
			j.checkNames(ctx, node, names, connected)
		}
		return ctx.Err()
	})
}

// checkKubelet returns the kubelet's server, unless that is unknown or has been reported.
func (j *job) checkKubelet(ctx context.Context, node string, address apiAddress) string {
	server, err := cluster.KubeletServer(ctx, j.Session.Client, node)
	switch {
	case err != nil:
		j.Report(check.AddressStillNeeded.Warn(j.options.Name,
			fmt.Sprintf("the kubelet on %s does not say which address it uses: %v", node, err),
			"see that the server in "+kubeadm.KubeletKubeconfig+" there is not this node"))
	case address.in(server):
		j.dependent("the kubelet on "+node, j.unlessInstaller(
			fmt.Sprintf("set the server in %s there to https://%s, and restart it",
				kubeadm.KubeletKubeconfig, j.State.EndpointAddress())))
	default:
		return server
	}
	return ""
}

// namesAt returns the servers' hosts that are names, and have the given port.
func namesAt(port string, servers ...string) []string {
	var names []string
	for _, server := range servers {
		name, itsPort, _ := net.SplitHostPort(server)
		if _, err := netip.ParseAddr(name); err != nil && itsPort == port && name != "localhost" &&
			!slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// checkNames reports the server names that, on another node, lead only to the one being removed.
// They are resolved there, since its /etc/hosts may say what no other's does.
func (j *job) checkNames(ctx context.Context, node *cluster.Node, names []string, connected bool) {
	for _, name := range names {
		addresses, err := j.resolveOn(ctx, node, name)
		switch {
		case err != nil:
			report := check.AddressStillNeeded.Warn
			if connected {
				report = check.AddressStillNeeded.Block
			}
			j.Report(report(j.options.Name,
				fmt.Sprintf("on %s, the name %s may lead only to it, and cannot be looked up: %v", node.Name,
					name, err),
				fmt.Sprintf("see with `getent ahosts %s` there that it leads elsewhere, and ignore this check", name)))
			return
		case allAmong(addresses, j.ownAddresses()):
			j.Report(check.AddressStillNeeded.Block(j.options.Name,
				fmt.Sprintf("on %s, the name %s leads only to it (%s), so that node would lose the API",
					node.Name, name, addresses[0]),
				j.unlessInstaller("point the name at a load balancer or another control-plane node, "+
					"in that node's /etc/hosts or in DNS")))
		}
	}
}

func (j *job) resolveOn(ctx context.Context, node *cluster.Node, name string) ([]netip.Addr, error) {
	findings, err := j.Enter(ctx, node)
	switch {
	case err != nil:
		return nil, err
	case len(findings) > 0:
		return nil, fmt.Errorf("%s", findings[0].Problem)
	case name == j.State.EndpointName():
		return node.Machine.EndpointAddresses, nil
	}
	return cluster.Resolve(ctx, node.Host, name)
}

// allAmong reports whether there are addresses, and each is among own.
func allAmong(addresses, own []netip.Addr) bool {
	return len(addresses) > 0 &&
		!slices.ContainsFunc(addresses, func(address netip.Addr) bool { return !slices.Contains(own, address) })
}
