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

// awaitPeers sees that the rest of the control plane can stand in for this node.
func (m *move) awaitPeers(ctx context.Context) error {
	if !m.stops(kubeadm.APIServer) {
		return nil
	}
	if m.stops(kubeadm.Etcd) {
		return m.peers().AwaitStandIns(ctx, m.Name, m.etcd)
	}
	return m.peers().AwaitStandIns(ctx, m.Name, nil)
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
		group.Go(func() error { return controlplane.AwaitEtcd(checking, m.etcd) })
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

func (n *node) awaitComponents(ctx context.Context, manifests controlplane.Manifests) error {
	return controlplane.AwaitAllServing(ctx, n.host, manifests, n.options.Config.timeout(componentTimeout))
}
