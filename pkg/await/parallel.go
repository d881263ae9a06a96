package await

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"
)

// Each works on the items side by side, at most limit at once, or all if that is 0. The first error cancels the rest.
func Each[T any](ctx context.Context, limit int, items []T, work func(T, context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(cmp.Or(limit, -1))
	for _, item := range items {
		group.Go(func() error { return work(item, ctx) })
	}
	return group.Wait()
}

// All runs the tasks side by side. The first error cancels the rest.
func All(ctx context.Context, tasks ...func(context.Context) error) error {
	return Each(ctx, 0, tasks, func(task func(context.Context) error, ctx context.Context) error { return task(ctx) })
}
