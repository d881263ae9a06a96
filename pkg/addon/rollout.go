package addon

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const (
	// kube-proxy has no readiness probe, so a pod that is about to exit is Ready for a moment.
	steadyFor = 3 * time.Second
	// A controller manager that has just restarted first waits for the old lease to end.
	controllerPatience = 45 * time.Second
	podPatience        = 2 * time.Minute
	maxRestarts        = 2
)

// Workload is the change of the add-on's Deployment or DaemonSet. The outcome must have changes.
func (o Outcome) Workload() Change { return o.Changes[len(o.Changes)-1] }

// ReplacesPods reports whether a workload's pods restart.
func (c Change) ReplacesPods() bool {
	return !same(below(c.Before, "spec", "template"), below(c.After, "spec", "template"))
}

// Pods returns a workload's label selector, and the spec of its pods.
func (o Object) Pods() (selector string, spec corev1.PodSpec, err error) {
	var workload struct {
		Selector metav1.LabelSelector   `json:"selector"`
		Template corev1.PodTemplateSpec `json:"template"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(below(o, "spec"), &workload); err != nil {
		return "", spec, fmt.Errorf("reading %s: %w", o.ID(), err)
	}
	return metav1.FormatLabelSelector(&workload.Selector), workload.Template.Spec, nil
}

// Reverted takes back what the change did to the pods and their configuration, and leaves the rest of the live object.
func (c Change) Reverted(live Object) Change {
	reverted := live.clone()
	for _, field := range [][]string{{"spec", "template"}, {"data"}, {"metadata", "annotations", hashAnnotation}} {
		if value, found, _ := unstructured.NestedFieldNoCopy(c.Before, field...); found {
			_ = unstructured.SetNestedField(reverted, value, field...) // the path holds only maps
		}
	}
	return Change{Before: live, After: reverted}
}

// Verdict is what the pods of a rollout have shown so far.
type Verdict int

// The verdicts.
const (
	Pending Verdict = iota
	// Works means that a new pod has come up and stayed.
	Works
	Fails
	// Untried means that old pods still serve, and no new one has run, as when a dead node holds the rollout up.
	Untried
)

// Rollout judges an add-on's update by its first new pods. The rest take as long as the cluster is large.
type Rollout struct {
	// Pace, if set, is how many times longer than on a server a pod may take to become ready.
	Pace int

	tag   string
	old   map[types.UID]bool
	began time.Time
	// excused has the nodes on which the old pod did not work either.
	excused map[string]bool
	// readySince holds when each pod was first seen ready, by the workstation's clock.
	readySince map[podRun]time.Time
}

type podRun struct {
	uid      types.UID
	restarts int32
}

// NewRollout begins to follow an update, given the workload's pods before this run writes it. written means that
// kubeadm or an interrupted run may have done that already.
// It returns nil if the add-on did not work before the update, as in a cluster that has no pod network yet.
func NewRollout(workload Change, pods []corev1.Pod, written bool, now time.Time) *Rollout {
	r := &Rollout{tag: kubeadm.TagOf(workload.After.Image()), old: map[types.UID]bool{}, excused: map[string]bool{}}
	var works, hasNew bool
	replaces, latest, workedOn := workload.ReplacesPods(), latestRevision(pods), map[string]bool{}
	for _, pod := range pods {
		r.old[pod.UID] = replaces || !r.hasTag(pod) || revision(pod) != latest
		switch {
		case endsOrHasEnded(pod):
		case worksOrJustDid(pod, now):
			works, workedOn[pod.Spec.NodeName] = true, true
		case r.old[pod.UID]:
			r.excused[pod.Spec.NodeName] = true
		default:
			hasNew = true
		}
	}
	maps.DeleteFunc(r.excused, func(node string, _ bool) bool { return workedOn[node] })
	if works || written && hasNew && len(r.excused) == 0 {
		return r
	}
	return nil
}

// revision names the pod template from which a Deployment or a DaemonSet has made the pod.
func revision(pod corev1.Pod) string {
	return cmp.Or(pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey], pod.Labels[appsv1.ControllerRevisionHashLabelKey])
}

func latestRevision(pods []corev1.Pod) string {
	if len(pods) == 0 {
		return ""
	}
	return revision(slices.MaxFunc(pods, func(a, b corev1.Pod) int {
		return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	}))
}

func endsOrHasEnded(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil || kube.PodEnded(&pod) }

// worksOrJustDid reports a pod that is ready, or was until a moment ago and has not crashed since.
// A kubelet that has just restarted calls its pods unready until it has probed them.
func worksOrJustDid(pod corev1.Pod, now time.Time) bool {
	waits := func(status corev1.ContainerStatus) bool { return status.State.Running == nil }
	return cluster.PodReady(&pod) || slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		since := c.LastTransitionTime.Time
		return c.Type == corev1.PodReady && now.Sub(since) < time.Minute &&
			since.Sub(pod.CreationTimestamp.Time) > podPatience &&
			!slices.ContainsFunc(pod.Status.ContainerStatuses, waits)
	})
}

func (r *Rollout) hasTag(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		return kubeadm.TagOf(c.Image) == r.tag
	})
}

// Judge gives the verdict on the workload's pods as they are now. With Fails, it also describes a new pod.
func (r *Rollout) Judge(pods []corev1.Pod, now time.Time) (Verdict, string) {
	if r.began.IsZero() {
		r.began = now
	}
	var (
		before  = r.readySince
		problem string
		crashes bool
	)
	r.readySince = map[podRun]time.Time{}
	for _, pod := range pods {
		if r.old[pod.UID] || endsOrHasEnded(pod) || pod.Spec.NodeName == "" {
			continue
		}
		run := podRun{uid: pod.UID, restarts: restarts(pod)}
		switch since, seen := before[run]; {
		case !cluster.PodReady(&pod):
			// A pod that crashes says more than one that is still starting.
			if !r.excused[pod.Spec.NodeName] && !crashes {
				problem, crashes = describe(pod), run.restarts >= maxRestarts
			}
		case !seen:
			r.readySince[run] = now
		case now.Sub(since) >= steadyFor:
			return Works, ""
		default:
			r.readySince[run] = since
		}
	}
	serves := func(pod corev1.Pod) bool { return pod.DeletionTimestamp == nil && cluster.PodReady(&pod) }
	if problem == "" && !slices.ContainsFunc(pods, serves) {
		problem = "the old pods are gone, and no new one has come up"
	}
	switch waited := now.Sub(r.began); {
	case len(r.readySince) > 0:
		return Pending, ""
	case crashes || problem != "" && waited > podPatience*time.Duration(max(r.Pace, 1)):
		return Fails, problem
	case problem == "" && waited > controllerPatience:
		return Untried, ""
	}
	return Pending, ""
}

func restarts(pod corev1.Pod) (count int32) {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		count += status.RestartCount
	}
	return count
}

func describe(pod corev1.Pod) string {
	states := []string{fmt.Sprintf("pod %s on %s is not ready", pod.Name, pod.Spec.NodeName)}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if ended := status.LastTerminationState.Terminated; ended != nil {
			states = append(states, fmt.Sprintf("%s keeps exiting with status %d", status.Name, ended.ExitCode))
		} else if waiting := status.State.Waiting; waiting != nil {
			states = append(states, strings.TrimSpace(status.Name+": "+waiting.Reason+" "+waiting.Message))
		}
	}
	return strings.Join(states, "; ")
}
