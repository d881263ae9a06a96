package host

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

const (
	criticalClass = "system-node-critical"
	// spareSlots is for the pods that may arrive between a count and the kubelet's own:
	// cpjoin's others, and static pods.
	spareSlots = 3
	// The kubelet's reason both for evicting a pod and for turning one away under pressure.
	evicted = "Evicted"
)

// rejection tells why a kubelet would not admit or keep a pod, and is nil if it has.
func rejection(pod *corev1.Pod) error {
	if pod.Status.Reason == "" || pod.Status.Phase != corev1.PodFailed {
		return nil
	}
	failure := &StartError{
		Node:   pod.Spec.NodeName,
		Reason: NotRunning,
		Detail: strings.TrimSpace(pod.Status.Reason + " " + pod.Status.Message),
	}
	switch {
	case pod.Status.Reason == evicted:
		failure.Reason = UnderPressure
	case pod.Status.Reason == "OutOfpods":
		failure.Reason, failure.Detail = Full, "the node is full: it runs as many pods as its kubelet's maxPods allows"
	case strings.HasPrefix(pod.Status.Reason, "OutOf"):
		failure.Reason, failure.Detail = Full, "the node is full: "+pod.Status.Message
	}
	return failure
}

func failedFor(err error, reason Reason) bool {
	failure, failed := errors.AsType[*StartError](err)
	return failed && failure.Reason == reason
}

// admit creates a pod and returns its name once started has succeeded. Otherwise it deletes the pod.
//
// A kubelet makes room for a critical pod by killing others, also when it restarts, but turns an ordinary one away.
// So the pod is ordinary, except under pressure, where only a critical one is admitted and kept.
func (p *Pool) admit(
	ctx context.Context, template *corev1.Pod, pressed bool, started func(name string) error,
) (string, error) {
	pod := template.DeepCopy()
	if pressed && p.fitsEasily(ctx, pod) {
		pod.Spec.PriorityClassName = criticalClass
	}
	name, err := p.create(ctx, pod)
	if err != nil {
		return "", err
	}
	err = started(name)
	if err == nil {
		return name, nil
	}
	_ = p.discard(ctx, name) // Close tries again
	if failedFor(err, UnderPressure) && !pressed {
		return p.admit(ctx, template, true, started)
	}
	return "", err
}

// fitsEasily reports that the pod needs nothing but a slot, and that the node has several. Not knowing is a no.
func (p *Pool) fitsEasily(ctx context.Context, pod *corev1.Pod) bool {
	if free, err := p.FreePodSlots(ctx, pod.Spec.NodeName); err != nil || free <= spareSlots {
		return false
	}
	// A LimitRange or a webhook may add requests, for which the kubelet would kill too.
	pod = pod.DeepCopy()
	pod.Spec.PriorityClassName = criticalClass
	admitted, err := retry.Value(ctx, func(ctx context.Context) (*corev1.Pod, error) {
		return p.client.CoreV1().Pods(p.options.Namespace).Create(ctx, pod, metav1.CreateOptions{
			DryRun: []string{metav1.DryRunAll},
		})
	})
	return err == nil && len(admitted.Spec.Overhead) == 0 &&
		!slices.ContainsFunc(slices.Concat(admitted.Spec.InitContainers, admitted.Spec.Containers),
			func(c corev1.Container) bool {
				return len(c.Resources.Requests) > 0
			})
}

// FreePodSlots is how many more pods a node could hold if this run had none there.
func (p *Pool) FreePodSlots(ctx context.Context, name string) (int, error) {
	node, err := kube.Get(ctx, p.client.CoreV1().Nodes(), name)
	if err != nil {
		return 0, fmt.Errorf("reading how many pods %s may hold: %w", name, err)
	}
	pods, err := retry.Value(ctx, func(ctx context.Context) (*corev1.PodList, error) {
		// From the API server's cache, which has an index by node.
		return p.client.CoreV1().Pods(metav1.NamespaceAll).List(ctx,
			metav1.ListOptions{
				FieldSelector: fields.OneTermEqualSelector("spec.nodeName", name).String(), ResourceVersion: "0",
			})
	})
	if err != nil {
		return 0, fmt.Errorf("counting the pods on %s: %w", name, err)
	}
	free := int(node.Status.Allocatable.Pods().Value())
	for _, pod := range pods.Items {
		if pod.Labels[RunLabel] != p.run && !kube.PodEnded(&pod) {
			free--
		}
	}
	return free, nil
}

func underPressure(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Status == corev1.ConditionTrue &&
			(condition.Type == corev1.NodeMemoryPressure || condition.Type == corev1.NodeDiskPressure ||
				condition.Type == corev1.NodePIDPressure)
	})
}
