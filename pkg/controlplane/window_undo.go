package controlplane

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/guard"
)

// SettleWindow ends the window that an interrupted run has left under a guard. One that succeeded is kept:
// that we reach the node at all shows that its kubelet works.
func SettleWindow(ctx context.Context, left *guard.Guard, limit time.Duration) error {
	_, err := left.Await(ctx, limit)
	if err == nil {
		err = left.Confirm(ctx)
	}
	if errors.Is(err, guard.ErrFired) || errors.Is(err, guard.ErrNoJob) {
		return left.Restore(ctx)
	}
	return err
}

// UndoWindow puts the old files back, given the error from the guard's Await. Undoing a window that the
// node found good restarts it again, so mayStop is asked first.
func UndoWindow(ctx context.Context, under *guard.Guard, verdict error, mayStop func(context.Context) error) error {
	switch {
	case errors.Is(verdict, guard.ErrFired), errors.Is(verdict, guard.ErrNoJob):
		return under.Restore(ctx)
	case verdict != nil:
		return verdict
	}
	if err := mayStop(ctx); err != nil {
		return err
	}
	return under.Abort(ctx)
}

// OthersHoldQuorum says why the cluster needs the member at that peer URL, if it does.
func OthersHoldQuorum(ctx context.Context, members *etcd.Client, peerURL string) error {
	status, err := members.Status(ctx)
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
