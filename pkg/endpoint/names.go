package endpoint

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
)

// resolve returns where an address leads from this node, whose /etc/hosts may say what no other's does.
func (n *node) resolve(ctx context.Context, address Address) ([]Address, error) {
	if address.ip().IsValid() {
		return []Address{address}, nil
	}
	ips, err := cluster.Resolve(ctx, n.Host, address.host)
	var resolved []Address
	for _, ip := range ips {
		resolved = append(resolved, addressOfEndpoint(netip.AddrPortFrom(ip, address.port)))
	}
	return resolved, err
}

// checkTarget judges the new endpoint by where it leads from this node.
func (n *node) checkTarget(ctx context.Context) error {
	resolved, err := n.resolve(ctx, n.job.route.to)
	if !n.job.route.to.ip().IsValid() {
		for _, address := range resolved {
			n.note(outsideServices(address, n.job.State.Config))
		}
	}
	if name := soleNode(n.job.State.ControlPlane(), n.Name, n.job.route.to, resolved); name != "" {
		n.note(check.EndpointIsNode.Warn(name,
			fmt.Sprintf(
				"%s is this node's own address, or a name for it alone, so clients lose the cluster when it is down",
				n.job.route.to.host),
			"use a load balancer, a VIP, or a DNS name for all the control-plane nodes"))
	}
	return err
}

// soleNode names the control-plane node to which alone an address leads. A name that a node maps to itself says nothing
// of where other nodes are led, so that counts only if there is no other control-plane node.
func soleNode(controlPlane []*cluster.Node, from string, to Address, resolved []Address) string {
	for _, node := range controlPlane {
		elsewhere := slices.ContainsFunc(resolved, func(address Address) bool {
			return !slices.Contains(node.OwnAddresses(), address.ip())
		})
		if len(resolved) > 0 && !elsewhere && (node.Name != from || len(controlPlane) == 1 || to.ip().IsValid()) {
			return node.Name
		}
	}
	return ""
}

// judgeResolved decides about a server's name by its addresses, if they agree.
func (r route) judgeResolved(file string, resolved []Address, own Address) verdict {
	var verdicts []verdict
	for _, address := range resolved {
		verdicts = append(verdicts, r.judge(file, address, own))
	}
	verdicts = slices.Compact(verdicts)
	if len(verdicts) != 1 {
		return elsewhere
	}
	return verdicts[0]
}
