package retry

import (
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	// usualExec is more than a server takes to start an exec, over a link within a region.
	usualExec = 200 * time.Millisecond
	// slowestPace keeps a failure from going unnoticed for hours.
	slowestPace = 10
)

// pace holds the quickest exec that each node has started. The quickest says what the node and the link can do, where
// any other may only have met a restart.
type pace struct {
	mutex    sync.Mutex
	quickest map[string]time.Duration
}

type paceKey struct{}

// WithPace makes the limits under the returned context follow the slowest node that NoteExec hears of.
// It is for waits in which no progress can be seen, and whose limits would otherwise suit only fast machines.
func WithPace(ctx context.Context) context.Context {
	return context.WithValue(ctx, paceKey{}, &pace{quickest: map[string]time.Duration{}})
}

// WithoutPace makes the limits under the returned context hold as they are.
func WithoutPace(ctx context.Context) context.Context { return context.WithValue(ctx, paceKey{}, nil) }

// NoteExec records how long a node took to start an exec.
func NoteExec(ctx context.Context, node string, took time.Duration) {
	p, paced := ctx.Value(paceKey{}).(*pace)
	if !paced {
		return
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if known, seen := p.quickest[node]; !seen || took < known {
		p.quickest[node] = took
	}
}

// Pace is how many times slower than a server the slowest node is, and at least 1.
func Pace(ctx context.Context) int { return paceAmong(ctx, func(string) bool { return true }) }

// PaceOf is Pace for one node.
func PaceOf(ctx context.Context, node string) int {
	return paceAmong(ctx, func(name string) bool { return name == node })
}

func paceAmong(ctx context.Context, counts func(node string) bool) int {
	p, paced := ctx.Value(paceKey{}).(*pace)
	if !paced {
		return 1
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	slowest := usualExec
	for node, took := range p.quickest {
		if counts(node) {
			slowest = max(slowest, took)
		}
	}
	return min(int(slowest/usualExec), slowestPace)
}

// Stretch turns a limit that suits a server into one that suits the slowest node.
func Stretch(ctx context.Context, limit time.Duration) time.Duration {
	return limit * time.Duration(Pace(ctx))
}

// Within is context.WithTimeout with a stretched limit.
func Within(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, Stretch(ctx, limit))
}

// For is Until with a stretched limit.
func For(ctx context.Context, limit time.Duration, try func(context.Context) error) error {
	return AtMost(ctx, Stretch(ctx, limit), try)
}

// AtMost is Until with a limit that holds as it is, such as one that the user has set.
func AtMost(ctx context.Context, limit time.Duration, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("gave up after %s", limit))
	defer cancel()
	return Until(ctx, try)
}
