package change

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

// The kubelet takes a moment to stop a pod that it has replaced.
const podsTimeout = time.Minute

// Verify looks at the change's effect from the workstation.
func (c *Change) Verify(ctx context.Context) error {
	group, checking := errgroup.WithContext(ctx)
	if c.Kubelet != nil {
		group.Go(func() error { return c.verifyKubelet(checking, c.Kubelet.Version) })
	}
	if c.Pods != nil {
		group.Go(func() error {
			return retry.For(checking, podsTimeout, func(ctx context.Context) error {
				return controlplane.RunsAsPlanned(ctx, c.Session.Client, c.Node.Name, c.Pods.restarted())
			})
		})
	}
	if c.restarts(etcdMember) {
		group.Go(func() error { return controlplane.AwaitEtcd(checking, c.Pods.ControlPlane.Etcd) })
	}
	if c.Effect != nil {
		group.Go(func() error { return c.Effect(checking) })
	}
	// A balancer usually has the node back by now, which spares the next node the look. If not, that one waits.
	var looking sync.WaitGroup
	if c.restarts(apiServer) {
		looking.Go(func() { _ = c.Pods.ControlPlane.seeLastOneBack(checking) })
	}
	err := group.Wait()
	looking.Wait()
	c.disproved = err != nil && ctx.Err() == nil
	if c.disproved {
		return c.preferReport(ctx, err)
	}
	return err
}

// preferReport replaces a failure with the node's own account, if the node has put itself back: that says more.
func (c *Change) preferReport(ctx context.Context, failure error) error {
	if err := c.Guard.KubeletStillRuns(ctx); errors.Is(err, guard.ErrFired) {
		return err
	}
	return failure
}

// Keep deletes the backups. It fails if the node has put itself back meanwhile.
func (c *Change) Keep(ctx context.Context) error {
	err := c.Guard.Confirm(ctx)
	switch {
	case errors.Is(err, guard.ErrFired):
		return errors.Join(err, c.restore(ctx))
	case err != nil:
		return err
	}
	return c.enter(ctx, Kept)
}

// Undo puts the old files back, and sees that the node works on them. It lets an open window end first, and keeps one
// that ends well, since undoing that would be a second outage.
func (c *Change) Undo(ctx context.Context) error {
	if !c.opened {
		return c.restore(ctx)
	}
	switch verdict := c.Await(ctx); {
	case errors.Is(verdict, guard.ErrNoJob):
		c.opened, c.state = false, Untouched
		return c.restore(ctx)
	case errors.Is(verdict, guard.ErrFired):
		return c.restore(ctx)
	case verdict != nil:
		return verdict
	case !c.disproved && c.Verify(ctx) == nil:
		return c.Keep(ctx)
	}
	if c.restarts(etcdMember) {
		c.Pods.ControlPlane.yieldIfLeader(ctx, c.Pods.Before.EtcdPeerURL())
		if err := c.Pods.ControlPlane.othersHoldQuorum(ctx, c.Pods.Before.EtcdPeerURL()); err != nil {
			return fmt.Errorf("it is left on its new files, since %w", err)
		}
	}
	if err := c.Guard.Abort(ctx); err != nil {
		return err
	}
	return c.seeRestored(ctx)
}

func (c *Change) restore(ctx context.Context) error {
	if err := c.Guard.Restore(ctx); err != nil {
		return err
	}
	return c.seeRestored(ctx)
}

// seeRestored waits for the node, since the lock must keep others from the next one until this one is back.
func (c *Change) seeRestored(ctx context.Context) error {
	c.armed = false
	if c.Kubelet != nil {
		if err := c.awaitKubelet(ctx); err != nil {
			return err
		}
	}
	if c.Pods != nil && c.opened {
		if err := controlplane.AwaitAllServing(ctx, c.Node.Host, c.Pods.Before, c.limit()); err != nil {
			return err
		}
	}
	if c.restarts(apiServer) && c.opened {
		if err := controlplane.FinishSteering(ctx, c.Node.Host); err != nil {
			return err
		}
	}
	if c.state == Untouched {
		return c.enter(ctx, Untouched)
	}
	return c.enter(ctx, RolledBack)
}
