package controlplane

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/retry"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

const (
	peersTimeout = time.Minute
	// A member that has just restarted may have a large database to open.
	votersTimeout = 2 * time.Minute
)

// Peer is a control-plane node that has been reached.
type Peer struct {
	Node      *corev1.Node
	Host      *host.Host
	Machine   cluster.Machine
	Manifests staticpod.Manifests
}

// AsRun is the node with its manifests in place of its mirror pods, which may be missing.
func (p Peer) AsRun() *cluster.Node { return &cluster.Node{Node: p.Node, Pods: p.Manifests} }

// Peers is the control plane around a window.
type Peers []Peer

// AsRun is Peer.AsRun for each.
func (p Peers) AsRun() []*cluster.Node {
	var nodes []*cluster.Node
	for _, peer := range p {
		nodes = append(nodes, peer.AsRun())
	}
	return nodes
}

// Machines lists the peers' machines.
func (p Peers) Machines() []cluster.Machine {
	var machines []cluster.Machine
	for _, peer := range p {
		machines = append(machines, peer.Machine)
	}
	return machines
}

// ConnectEtcd makes a client of the stacked etcd, with the health check's credentials from among a node's files.
func (p Peers) ConnectEtcd(config kubeadm.ClusterConfiguration, files host.Files) (*etcd.Client, error) {
	var seeds []string
	for _, node := range p.AsRun() {
		seeds = append(seeds, node.EtcdClientURLs()...)
	}
	ca, cert, key := config.StackedEtcdClientFiles()
	return etcd.NewClient(etcd.Credentials{CA: files[ca].Data, Cert: files[cert].Data, Key: files[key].Data}, seeds, p.dialEtcd)
}

// dialEtcd goes through the member's own node, so that no window cuts the way to another member.
func (p Peers) dialEtcd(ctx context.Context, address string) (net.Conn, error) {
	target, _ := netip.ParseAddrPort(address)
	index := slices.IndexFunc(p, func(peer Peer) bool { return peer.Machine.Addresses[target.Addr()] != "" })
	return p[max(0, index)].Host.Dial(ctx, address)
}

// AwaitPeersReady sees that the rest of the control plane can stand in for a node. If that node's etcd member
// will stop too, members is set, and the member hands over its leadership.
func (p Peers) AwaitPeersReady(ctx context.Context, node string, members *etcd.Client) error {
	ctx, cancel := context.WithTimeout(ctx, peersTimeout)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	for _, peer := range p {
		if peer.Node.Name != node {
			group.Go(func() error {
				if err := AwaitServing(ctx, peer.Host, peer.Manifests[kubeadm.APIServer]); err != nil {
					return fmt.Errorf("the API server on %s is not ready to stand in: %w", peer.Node.Name, err)
				}
				return nil
			})
		} else if members != nil {
			group.Go(func() error { return members.YieldLeadership(ctx, peer.Manifests.EtcdPeerURL()) })
		}
	}
	return group.Wait()
}

// AwaitEtcd waits until every voter is healthy.
func AwaitEtcd(ctx context.Context, members *etcd.Client) error {
	return retry.For(ctx, votersTimeout, func(ctx context.Context) error {
		status, err := members.Status(ctx)
		return cmp.Or(err, status.Healthy())
	})
}
