package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

const (
	peersTimeout = time.Minute
	// A member that has just restarted may have a large database to open.
	votersTimeout = 2 * time.Minute
)

// Peers are control-plane nodes that have been entered, and whose manifests have been read.
type Peers []*cluster.Node

// AsRun is Node.AsRun for each.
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
	return etcd.NewClient(etcd.Credentials{CA: files[ca].Data, Cert: files[cert].Data, Key: files[key].Data},
		seeds, p.dialEtcd)
}

// dialEtcd connects to an etcd member.
// It goes through the member's own node, so that no window cuts the way to another member. Others, such as a new
// member, are reached from any peer: that proves the path, and does not depend on a kubelet that is being restarted.
func (p Peers) dialEtcd(ctx context.Context, address string) (net.Conn, error) {
	target, _ := netip.ParseAddrPort(address)
	if own := slices.IndexFunc(p,
		func(peer *cluster.Node) bool { return peer.Machine.Addresses[target.Addr()] != "" }); own >= 0 {
		return p[own].Host.Dial(ctx, address)
	}
	var failures []error
	for _, peer := range p {
		conn, err := peer.Host.Dial(ctx, address)
		if err == nil {
			return conn, nil
		}
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

// AwaitPeersReady sees that the rest of the control plane can stand in for a node. If that node's etcd member
// will stop too, members is set, and the member hands over its leadership.
func (p Peers) AwaitPeersReady(ctx context.Context, node string, members *etcd.Client) error {
	ctx, cancel := retry.Within(ctx, peersTimeout)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	for _, peer := range p {
		if peer.Name != node {
			group.Go(func() error {
				if err := AwaitServing(ctx, peer.Host, peer.Manifests[kubeadm.APIServer]); err != nil {
					return fmt.Errorf("the API server on %s is not ready to stand in: %w", peer.Name, err)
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
