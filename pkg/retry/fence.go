package retry

import (
	"context"
	"errors"
)

// ErrLockLost means that another run has taken the cluster over. No loop tries again after it.
var ErrLockLost = errors.New("another run has taken over the lock")

type fenceKey struct{}

// WithFence makes held a condition of each try under the returned context, and under any context that keeps its values.
// A call may be retried across a cut link for longer than the lock lasts. A nil held lifts the condition.
func WithFence(ctx context.Context, held func(context.Context) error) context.Context {
	return context.WithValue(ctx, fenceKey{}, held)
}

// Fence fails unless the run still has its lock, or needs none. It precedes each try that may change the cluster.
func Fence(ctx context.Context) error {
	held, _ := ctx.Value(fenceKey{}).(func(context.Context) error)
	if held == nil {
		return nil
	}
	return held(ctx)
}
