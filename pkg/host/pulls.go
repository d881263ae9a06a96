package host

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/cpjoin/cpjoin/pkg/kube"
)

// replayTime is enough for a watch to send the events that exist already.
const replayTime = 3 * time.Second

// pulls follows a pod's image pulls by its events, since its status looks the same whatever holds its containers up.
type pulls struct {
	pool      *Pool
	node, pod string
	// begun and ended hold containers' field paths. They outlast the events, which expire.
	begun, ended sets.Set[string]
}

func (p *Pool) pullsOf(node, pod string) *pulls {
	return &pulls{pool: p, node: node, pod: pod, begun: sets.New[string](), ended: sets.New[string]()}
}

// progress reports whether a live kubelet is pulling, or has ended a pull since the last call.
// A pull that stalls is the container runtime's to fail.
func (p *pulls) progress(ctx context.Context) bool {
	before := p.begun.Intersection(p.ended).Len()
	p.readEvents(ctx)
	ended := p.begun.Intersection(p.ended).Len()
	if ended == before && ended == p.begun.Len() {
		return false
	}
	node, err := kube.Get(ctx, p.pool.client.CoreV1().Nodes(), p.node)
	return err == nil && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status != corev1.ConditionUnknown
	})
}

func (p *pulls) readEvents(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	watcher, err := p.pool.client.CoreV1().Events(p.pool.options.Namespace).Watch(ctx,
		metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("involvedObject.name", p.pod).String()})
	if err != nil {
		return // the user need not be allowed to watch events
	}
	defer watcher.Stop()
	defer time.AfterFunc(replayTime, watcher.Stop).Stop()
	for change := range watcher.ResultChan() {
		switch event, isEvent := change.Object.(*corev1.Event); {
		case !isEvent, change.Type == watch.Deleted:
		case event.Reason == "Pulling":
			p.begun.Insert(event.InvolvedObject.FieldPath)
		case event.Reason == "Pulled", event.Reason == "Failed":
			p.ended.Insert(event.InvolvedObject.FieldPath)
		}
	}
}
