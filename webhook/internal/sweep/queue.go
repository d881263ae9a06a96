package sweep

import (
	"context"
	"log/slog"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/cpjoin/cpjoin/pkg/admission"
	"github.com/cpjoin/cpjoin/webhook/internal/report"
)

const callTimeout = 30 * time.Second

// queue holds the keys of objects to look at, and retries failures with backoff.
type queue struct {
	workqueue.TypedRateLimitingInterface[string]
}

func newQueue() queue {
	return queue{
		workqueue.NewTypedRateLimitingQueue(
			workqueue.NewTypedItemExponentialFailureRateLimiter[string](200*time.Millisecond, 5*time.Minute)),
	}
}

func (q queue) addObject(object any) {
	if key, err := cache.DeletionHandlingMetaNamespaceKeyFunc(object); err == nil {
		q.Add(key)
	}
}

// work handles keys until ctx ends, each within the timeout.
func (q queue) work(ctx context.Context, timeout time.Duration, handle func(ctx context.Context, key string) error) {
	defer context.AfterFunc(ctx, q.ShutDown)()
	for {
		key, closed := q.Get()
		if closed || ctx.Err() != nil {
			q.ShutDown()
			return
		}
		callCtx, cancel := context.WithTimeout(ctx, timeout)
		err := handle(callCtx, key)
		cancel()
		switch {
		case err == nil || ctx.Err() != nil:
			q.Forget(key)
		case apierrors.IsConflict(err) || apierrors.IsNotFound(err): // The cache is behind.
			q.AddRateLimited(key)
		default:
			report.SweepErrors.Inc()
			slog.Error("Cannot sweep an object; will retry", "object", key, "err", err)
			q.AddRateLimited(key)
		}
		q.Done(key)
	}
}

// outstanding remembers what was left undone for each object, to count it and to report it only once.
type outstanding map[string]admission.Reason

// set records the reason, "" for none, and reports whether it is news.
func (o outstanding) set(key string, reason admission.Reason) bool {
	previous := o[key]
	if previous == reason {
		return false
	}
	if previous != "" {
		report.Outstanding.WithLabelValues(string(previous)).Dec()
		delete(o, key)
	}
	if reason != "" {
		report.Outstanding.WithLabelValues(string(reason)).Inc()
		o[key] = reason
	}
	return true
}
