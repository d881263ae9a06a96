package change

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const apiServer, etcdMember = kubeadm.APIServer, kubeadm.Etcd

// ControlPlane is a command's one connection to etcd, and the nodes that serve while one of them is changed.
type ControlPlane struct {
	Config kubeadm.ClusterConfiguration
	Peers  controlplane.Peers
	// Etcd is the client of a stacked etcd, and nil for an external one. EtcdStatus is as Connect found it.
	Etcd       *etcd.Client
	EtcdStatus etcd.Status

	// forwarding holds what each node that was looked at can do, under the mutex.
	mutex      sync.Mutex
	forwarding map[string]*controlplane.Forwarding
	// behindEndpoint are the nodes to which the endpoint led vantage before the first API server restarted.
	// awaited is the one of them that restarted last, until the endpoint has it back.
	vantage                 *cluster.Node
	behindEndpoint, awaited controlplane.Peers
	lastRestarted           string
}

// Connect asks a stacked etcd for its status, through the peers, and reports one that does not answer.
// Close must follow.
func (p *ControlPlane) Connect(
	ctx context.Context, config kubeadm.ClusterConfiguration, peers controlplane.Peers,
) (_ check.Findings, err error) {
	p.Config, p.Peers, p.forwarding = config, peers, map[string]*controlplane.Forwarding{}
	if !config.StackedEtcd() {
		return nil, nil
	}
	credentials := peers[0].Files
	if ca, cert, key := config.StackedEtcdClientFiles(); !credentials.Has(key) {
		credentials, err = peers[0].Host.Read(ctx, 0, ca, cert, key)
	}
	if err != nil {
		return nil, err
	}
	p.Etcd, err = peers.ConnectEtcd(config, credentials)
	if err == nil {
		p.Etcd.AroundHandOver = peers.InLull
		p.EtcdStatus, err = p.Etcd.Status(ctx)
	}
	if err != nil {
		return check.EtcdUnreachable(config, err), ctx.Err()
	}
	return nil, nil
}

// ConnectForRestart is Connect, and also reports what forbids the restart of a member.
func (p *ControlPlane) ConnectForRestart(
	ctx context.Context, config kubeadm.ClusterConfiguration, peers controlplane.Peers,
) (check.Findings, error) {
	findings, err := p.Connect(ctx, config, peers)
	if err != nil || len(findings) > 0 || p.Etcd == nil {
		return findings, err
	}
	return check.EtcdProblems(p.EtcdStatus, peers.AsRun(), nil), nil
}

// Close drops the connections to etcd. A later call makes new ones.
func (p *ControlPlane) Close() {
	if p != nil && p.Etcd != nil {
		p.Etcd.Close()
	}
}

// unavoidableOutage says why no other node can serve while an API server restarts, or is empty.
func (p *ControlPlane) unavoidableOutage() string {
	return check.UnavoidableOutage(p.Config, len(p.Peers), len(p.EtcdStatus.Voters()))
}

// OutageWithoutForwarding says why clients would not go to another node by themselves, or is empty.
func (p *ControlPlane) OutageWithoutForwarding() string {
	return check.OutageReason(p.Config, p.Peers.Machines(), len(p.EtcdStatus.Voters()))
}

// Noticeable reports whether the plan has said that clients may notice the restart of a node's API server.
func (p *ControlPlane) Noticeable(node string) bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.forwarding[node] == nil || p.forwarding[node].Obstacle != ""
}

// AwaitPeersReady waits until the other nodes can do without those components of a node,
// and moves etcd's leadership away.
func (p *ControlPlane) AwaitPeersReady(ctx context.Context, node string, components []string) error {
	switch {
	case slices.Contains(components, etcdMember):
		return p.Peers.AwaitPeersReady(ctx, node, p.Etcd)
	case slices.Contains(components, apiServer):
		return p.Peers.AwaitPeersReady(ctx, node, nil)
	}
	return nil
}

// yieldIfLeader moves leadership away from a member that an undo is about to stop. A failure must not hold the undo
// back: the member may be what is broken.
func (p *ControlPlane) yieldIfLeader(ctx context.Context, peerURL string) {
	status, _ := p.Etcd.Status(ctx)
	if member, _ := status.ByPeerURL(peerURL); member.Leader && status.Healthy() == nil {
		_ = p.Etcd.YieldLeadership(ctx, peerURL)
	}
}

// othersHoldQuorum says why the cluster needs the member at that peer URL, if it does.
func (p *ControlPlane) othersHoldQuorum(ctx context.Context, peerURL string) error {
	status, err := p.Etcd.Status(ctx)
	if err != nil {
		return fmt.Errorf("etcd cannot be asked whether it may stop: %w", err)
	}
	for _, member := range status.Voters() {
		if member.Problem != "" && !slices.Contains(member.PeerURLs, peerURL) {
			return fmt.Errorf("etcd member %s is not healthy either: %s", member, member.Problem)
		}
	}
	return nil
}

// LeaderLast moves the change that restarts etcd's leader to the end, so that leadership moves once.
func LeaderLast[T any](items []T, changeOf func(T) *Change) []T {
	return filter.Last(items, func(item T) bool { return changeOf(item).restartsLeader() })
}

func (c *Change) restartsLeader() bool {
	if !c.restarts(etcdMember) {
		return false
	}
	member, _ := c.Pods.ControlPlane.EtcdStatus.ByPeerURL(c.Pods.Before.EtcdPeerURL())
	return member.Leader
}
