package remove

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/survey"
)

// In a larger cluster, a worker gets a helper pod only if it is connected straight to the node's API server,
// and only so many of the other workers' kubelets are asked.
const allEnteredUpTo = 50

// checkNodes asks the kubelets where they send their requests, which needs no helper pod,
// and the nodes what names mean there.
//
// The answer is somewhere in 200 kB of metrics. A kubelet that uses the node stays connected to it, so of the nodes
// with no connection a sample is asked. If that holds such a kubelet, as it can behind NAT, all are.
func (j *job) checkNodes(ctx context.Context, address apiAddress, clients map[netip.Addr]bool) error {
	nodes, err := cluster.AllNodes(ctx, j.Session.Client)
	if err != nil {
		return err
	}
	connected := func(node *cluster.Node) bool {
		return slices.ContainsFunc(node.OwnAddresses(), func(own netip.Addr) bool { return clients[own] })
	}
	var first, unlikely []*cluster.Node
	for _, node := range nodes {
		switch {
		case node.Name == j.options.Name || !node.Ready():
		case connected(node) || len(nodes) <= allEnteredUpTo || node.InControlPlane():
			first = append(first, node)
		default:
			unlikely = append(unlikely, node)
		}
	}
	err = survey.EachNode(ctx, 0, first, func(node *cluster.Node, ctx context.Context) error {
		server, _ := j.checkKubelet(ctx, node.Name, address)
		j.checkNames(ctx, node, namesAt(address.port, server, j.State.EndpointAddress()), connected(node))
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	var found atomic.Bool
	ask := func(node *cluster.Node, ctx context.Context) error {
		if _, depends := j.checkKubelet(ctx, node.Name, address); depends {
			found.Store(true)
		}
		return ctx.Err()
	}
	sample, rest := sampleOf(unlikely, allEnteredUpTo)
	if err := survey.EachNode(ctx, 0, sample, ask); err != nil || !found.Load() {
		return err
	}
	return survey.EachNode(ctx, 0, rest, ask)
}

// sampleOf takes at most so many, evenly, since the nodes of one pool tend to sort together.
func sampleOf(nodes []*cluster.Node, size int) (sample, rest []*cluster.Node) {
	stride := (len(nodes) + size - 1) / size
	for i, node := range nodes {
		if i%stride == 0 {
			sample = append(sample, node)
		} else {
			rest = append(rest, node)
		}
	}
	return sample, rest
}

// checkKubelet returns the kubelet's server, unless that is unknown or has been reported.
func (j *job) checkKubelet(ctx context.Context, node string, address apiAddress) (server string, depends bool) {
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
		return "", true
	default:
		return server, false
	}
	return "", false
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
