package change

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
)

// Restart is the restart of one node's API server, as its clients see it.
type Restart struct {
	Target
	ControlPlane *ControlPlane
	// Server is the manifest that runs, and Endpoint where it is advertised.
	Server   *corev1.Pod
	Endpoint netip.AddrPort
	Kubectl  string
}

// Refusal returns the steering for a restart that cannot be hidden.
func (r Restart) Refusal() controlplane.Steering {
	addresses := r.ControlPlane.Peers.EndpointAddresses(r.ControlPlane.endpoint())
	return controlplane.NewSteering(r.Node.Machine, r.Server, r.Endpoint, addresses, r.Kubectl)
}

// Obstacle says why the node cannot hand its new connections to a peer meanwhile, or is empty. It changes nothing.
func (r Restart) Obstacle(ctx context.Context) (string, error) {
	forwarding, err := r.look(ctx)
	if err != nil {
		return "", err
	}
	return forwarding.Obstacle, nil
}

// look asks each node once, however often the plan restarts it.
func (r Restart) look(ctx context.Context) (*controlplane.Forwarding, error) {
	p := r.ControlPlane
	p.mutex.Lock()
	known := p.forwarding[r.Node.Name]
	p.mutex.Unlock()
	if known != nil {
		return known, nil
	}
	found, err := controlplane.LookAtForwarding(ctx, r.Node, r.Refusal(), p.Peers, p.endpoint())
	if err != nil {
		return nil, err
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.forwarding[r.Node.Name] = found
	return found, nil
}

// Steering returns the forwarding that the plan has promised, once a peer has seen it work, or else Refusal.
func (r Restart) Steering(ctx context.Context) (controlplane.Steering, error) {
	forwarding, err := r.look(ctx)
	if err != nil || forwarding.Obstacle != "" {
		return r.Refusal(), err
	}
	steering, err := forwarding.Prove(ctx, r.ControlPlane.longestUndisturbedFirst())
	if err == nil || ctx.Err() != nil {
		return steering, err
	}
	if err := r.Session.Waivers.Apply(check.ForwardingFails(r.Node.Name, err)).Err(); err != nil {
		return steering, err
	}
	return r.Refusal(), nil
}

// longestUndisturbedFirst orders the peers so that forwarded connections need not move again soon: first the node
// that has just had its restart, and then the one whose restart comes last.
func (p *ControlPlane) longestUndisturbedFirst() controlplane.Peers {
	rank := func(peer *cluster.Node) int {
		member, _ := p.EtcdStatus.ByPeerURL(peer.Manifests.EtcdPeerURL())
		return slices.Index([]bool{peer.Name == p.lastRestarted, member.Leader, true}, true)
	}
	peers := slices.Clone(p.Peers)
	slices.Reverse(peers)
	slices.SortStableFunc(peers, func(a, b *cluster.Node) int { return cmp.Compare(rank(a), rank(b)) })
	return peers
}

func (c *Change) restart() Restart {
	return Restart{
		Target: c.Target, ControlPlane: c.Pods.ControlPlane, Server: c.Pods.After[apiServer], Endpoint: c.Pods.Endpoint,
		Kubectl: c.kubectl(),
	}
}

// checkOutage reports what clients will notice of the API server's restart.
func (c *Change) checkOutage(ctx context.Context) (check.Findings, error) {
	if reason := c.Pods.ControlPlane.unavoidableOutage(); reason != "" {
		return check.WindowOutage(reason), nil
	}
	forwarding, err := c.restart().look(ctx)
	switch {
	case err != nil:
		return nil, err
	case forwarding.Obstacle == "" && forwarding.LeavesLoopback:
		return check.VirtualAddressMayMove(c.Node.Name), nil
	}
	return check.NoForwarding(c.Node.Name, forwarding.Obstacle, c.Pods.ControlPlane.OutageWithoutForwarding()), nil
}

// chooseSteering decides what becomes of new connections during the window.
func (c *Change) chooseSteering(ctx context.Context) (controlplane.Steering, error) {
	if c.Pods.ControlPlane.unavoidableOutage() != "" {
		return c.restart().Refusal(), nil
	}
	return c.restart().Steering(ctx)
}
