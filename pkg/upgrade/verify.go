package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/internal/retry"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const peersTimeout = time.Minute

// awaitPeers sees that the rest of the control plane can stand in for this node.
func (m *move) awaitPeers(ctx context.Context) error {
	if !m.stops(kubeadm.APIServer) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, peersTimeout)
	defer cancel()
	group, checking := errgroup.WithContext(ctx)
	for _, peer := range where(m.controlPlaneNodes(), func(n *node) bool { return n != m.node }) {
		group.Go(func() error {
			if err := controlplane.AwaitServing(checking, peer.host, peer.manifests[kubeadm.APIServer]); err != nil {
				return fmt.Errorf("the API server on %s is not ready to stand in: %w", peer.Name, err)
			}
			return nil
		})
	}
	if m.stops(kubeadm.Etcd) {
		group.Go(func() error { return m.etcd.YieldLeadership(checking, m.manifests.EtcdPeerURL()) })
	}
	return group.Wait()
}

// verify looks from the workstation at a node whose window has ended.
func (m *move) verify(ctx context.Context) (err error) {
	defer func() { m.failedVerification = err != nil && ctx.Err() == nil }()
	limit := m.options.Config.timeout(kubeletTimeout)
	group, checking := errgroup.WithContext(ctx)
	if m.restartsKubelet {
		stopped, _ := controlplane.WindowTimes(m.output)
		kubelet := controlplane.Kubelet{Client: m.session.Client, Host: m.host}
		group.Go(func() error { return kubelet.AwaitHeartbeat(checking, stopped) })
		group.Go(func() error { return m.awaitNode(checking, limit, m.toKubelet(), nil) })
	}
	if m.stops(kubeadm.Etcd) {
		group.Go(func() error { return m.awaitEtcd(checking) })
	}
	if err = group.Wait(); m.controlPlane || ctx.Err() != nil {
		return err
	}
	// If the node has put itself back, its report says more.
	alive := m.guard.KubeletStillRuns(ctx)
	if errors.Is(alive, guard.ErrFired) {
		return alive
	}
	return cmp.Or(err, alive)
}

// awaitNode waits until the Node is Ready with that kubelet.
func (n *node) awaitNode(ctx context.Context, limit time.Duration, version string, seen func(*corev1.Node)) error {
	return retry.For(ctx, limit, func(ctx context.Context) error {
		current, err := n.fetch(ctx)
		switch {
		case err != nil:
			return err
		case current.Status.NodeInfo.KubeletVersion != version:
			return fmt.Errorf("the Node reports kubelet %s, not %s", current.Status.NodeInfo.KubeletVersion, version)
		case !(&cluster.Node{Node: current}).Ready():
			return errors.New("the Node is not Ready")
		case seen != nil:
			seen(current)
		}
		return nil
	})
}

func (j *job) awaitEtcd(ctx context.Context) error {
	return retry.For(ctx, peersTimeout, func(ctx context.Context) error {
		status, err := j.etcd.Status(ctx)
		return cmp.Or(err, status.Healthy())
	})
}

func (n *node) awaitComponents(ctx context.Context, manifests controlplane.Manifests) error {
	ctx, cancel := context.WithTimeout(ctx, n.options.Config.timeout(componentTimeout))
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	for _, pod := range manifests {
		group.Go(func() error { return controlplane.AwaitServing(ctx, n.host, pod) })
	}
	return group.Wait()
}
