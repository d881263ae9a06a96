package host

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

// visitPatience is how long a pod may take to start with no sign of a pull.
const visitPatience = 10 * time.Minute

// visit runs a pod that is needed only briefly, beside the helper: it waits until reached says so, calls use, and
// deletes the pod. Such pods run side by side where they fit, and otherwise in turn. So use must not start another.
func (p *Pool) visit(ctx context.Context, pod *corev1.Pod, reached func(*corev1.Pod) bool, use func() error) error {
	turns := p.turnsOn(pod.Spec.NodeName)
	once := func(turn sync.Locker) error {
		turn.Lock()
		defer turn.Unlock()
		if err := context.Cause(ctx); err != nil {
			return err
		}
		name, err := p.admit(ctx, pod, false, func(name string) error {
			return p.awaitVisitor(ctx, pod.Spec.NodeName, name, reached)
		})
		if err != nil {
			return err
		}
		return cmp.Or(use(), p.discard(ctx, name))
	}
	if err := once(turns.RLocker()); !failedFor(err, Full) {
		return err
	}
	return once(turns)
}

func (p *Pool) awaitVisitor(ctx context.Context, node, name string, reached func(*corev1.Pod) bool) error {
	for pulls := p.pullsOf(node, name); ; {
		waiting, cancel := retry.Within(ctx, visitPatience)
		err := await.Pod(waiting, p.client, p.options.Namespace, name, func(pod *corev1.Pod) (bool, error) {
			if pod == nil {
				return false, fmt.Errorf("pod %s was deleted", name)
			}
			err := rejection(pod)
			return err == nil && reached(pod), err
		})
		expired := waiting.Err() != nil && ctx.Err() == nil
		if cancel(); err == nil || !expired || !pulls.progress(ctx) {
			return err
		}
	}
}

func (p *Pool) turnsOn(node string) *sync.RWMutex {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.turns[node] == nil {
		p.turns[node] = &sync.RWMutex{}
	}
	return p.turns[node]
}

// discard deletes a pod of this run, even if ctx has ended.
func (p *Pool) discard(ctx context.Context, name string) error {
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), 15*time.Second)
		defer cancel()
	}
	err := p.delete(ctx, p.options.Namespace, name)
	if err == nil {
		p.mutex.Lock()
		defer p.mutex.Unlock()
		delete(p.pods, name)
	}
	return err
}
