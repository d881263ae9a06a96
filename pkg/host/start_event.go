package host

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
)

var errStarted = errors.New("the container has started")

// reportsStart waits for the kubelet's event about the helper container, which comes up to a second before
// the pod's status. It is only a short cut: events get lost, and the user need not be allowed to watch them.
func (p *Pool) reportsStart(ctx context.Context, pod string) bool {
	watcher, err := p.client.CoreV1().Events(p.options.Namespace).Watch(ctx,
		metav1.ListOptions{FieldSelector: fields.Set{
			"involvedObject.name":      pod,
			"involvedObject.fieldPath": "spec.containers{" + containerName + "}",
			"reason":                   "Started",
		}.String()})
	if err != nil {
		return false
	}
	defer watcher.Stop()
	return (<-watcher.ResultChan()).Type == watch.Added
}

// stopped returns a *StartError if the pod's status shows that its container started, but did not last.
func (h *Host) stopped(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if pod, err := h.pool.client.CoreV1().Pods(h.pool.options.Namespace).Get(ctx, h.podName(),
		metav1.GetOptions{}); err == nil {
		_, failure := h.running(pod)
		return failure
	}
	return nil
}
