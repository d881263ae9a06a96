package host

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// More at once finish no sooner, and on a slow node they would all run out of time together.
	scriptsAtOnce = 6
	// earlierRuns stands for every try of the runs that held the lock before this one.
	earlierRuns     = "earlier"
	longestGreeting = 30 * time.Second
)

// tries keeps account of what one run has set going on one node, across its helper pods.
type tries struct {
	// prefix begins each try's mark, as launch.sh describes it.
	prefix string
	slots  chan struct{}

	mutex sync.Mutex
	count int
	// abandoned holds the marks of the tries that were given their script and were not seen to end.
	abandoned    []string
	lastGreeting time.Duration
}

func newTries(prefix string, abandoned ...string) *tries {
	return &tries{prefix: prefix, slots: make(chan struct{}, scriptsAtOnce), abandoned: abandoned}
}

// triesOn returns this run's account of its tries on a node.
// It marks tries with the Node's UID, since a machine also sees the processes of any cluster nested in it.
func (p *Pool) triesOn(node *corev1.Node) *tries {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	switch {
	case p.tries[node.Name] != nil:
	case p.holdsLock:
		p.tries[node.Name] = newTries(fmt.Sprintf("%s.locked.%s", node.UID, p.run), earlierRuns)
	default:
		p.tries[node.Name] = newTries(fmt.Sprintf("%s.unlocked.%s", node.UID, p.run))
	}
	return p.tries[node.Name]
}

// queue waits for a slot. A call keeps its slot through all its tries.
func (t *tries) queue(ctx context.Context) (leave func(), err error) {
	select {
	case t.slots <- struct{}{}:
		return func() { <-t.slots }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// try is one start of a script.
type try struct {
	mark string
	// abandoned holds the marks of the tries that it must end before it starts.
	abandoned []string
}

func (t *tries) begin() try {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.count++
	return try{fmt.Sprintf("%s.%d", t.prefix, t.count), slices.Clone(t.abandoned)}
}

func (t *tries) abandon(mark string) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.abandoned = append(t.abandoned, mark)
}

func (t *tries) ended(marks []string) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.abandoned = slices.DeleteFunc(t.abandoned, func(mark string) bool { return slices.Contains(marks, mark) })
}

func (t *tries) greetedAfter(wait time.Duration) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.lastGreeting = wait
}

// greetingTimeout returns how long to wait for an exec's greeting.
// It allows for a node that is known to be slow, where giving up on an exec only adds another.
func (t *tries) greetingTimeout(least time.Duration, pace int) time.Duration {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return max(least, min(max(2*t.lastGreeting, least*time.Duration(pace)), longestGreeting))
}
