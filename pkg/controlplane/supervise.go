package controlplane

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

//go:embed logs.sh
var logsScript string

const (
	// idleTimeout is how long a pod may be neither healthy nor busy. kubeadm waits as long in all.
	idleTimeout = 4 * time.Minute
	// The kubelet makes a mirror pod before it starts the containers.
	mirrorTimeout = 45 * time.Second
	// One exit can be a race with a dependency; two is a pod that will not run.
	fatalExits = 2
)

var errIdle = fmt.Errorf("it is not healthy, and has done next to no work for %s", idleTimeout)

// StaticPod is a manifest in kube-system that a node runs, or is about to.
type StaticPod struct {
	Client   kubernetes.Interface
	Host     *host.Host
	Manifest *corev1.Pod
}

func (p StaticPod) mirrorName() string { return kubeadm.MirrorPodName(p.Manifest.Name, p.Host.Node) }

func (p StaticPod) awaitMirror(ctx context.Context, reached func(*corev1.Pod) (bool, error)) error {
	return await.Pod(ctx, p.Client, cmp.Or(p.Manifest.Namespace, metav1.NamespaceDefault), p.mirrorName(), reached)
}

// Supervise runs wait, and cuts it short if the pod keeps exiting, never appears, or has long stopped working.
// Any failure comes with the container's last log lines.
func (p StaticPod) Supervise(ctx context.Context, wait func(context.Context) error) error {
	waiting, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		if p.awaitIdle(waiting, idleTimeout) == nil {
			stop(errIdle)
		}
	}()
	go func() { stop(p.failure(waiting)) }()
	err := wait(waiting)
	if err == nil || errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	// What an idle pod was last seen to lack says more than that it is idle.
	if cause := context.Cause(waiting); ctx.Err() == nil && cause != nil && !errors.Is(err, errIdle) {
		err = cause
	}
	return fmt.Errorf("%s: %w%s", p.Manifest.Name, err, p.LastLogLines(ctx))
}

// failure waits until the pod has failed or ctx has ended, and returns why.
func (p StaticPod) failure(ctx context.Context) error {
	appearing, cancel := retry.Within(ctx, mirrorTimeout)
	defer cancel()
	exits := map[string]bool{}
	err := p.awaitMirror(appearing, func(pod *corev1.Pod) (bool, error) {
		for id := range exitedContainers(pod) {
			exits[id] = false // from before this wait
		}
		return pod != nil, nil
	})
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return fmt.Errorf(
			"no mirror pod appeared in %s: the kubelet rejects the manifest, or admission rejects the pod",
			retry.Stretch(ctx, mirrorTimeout))
	}
	count := 0
	err = p.awaitMirror(ctx, func(pod *corev1.Pod) (bool, error) {
		for id, exit := range exitedContainers(pod) {
			if _, seen := exits[id]; !seen {
				exits[id] = true
				count++
				if count >= fatalExits {
					return false, errors.New(strings.TrimSpace(fmt.Sprintf(
						"its container keeps exiting, last with status %d %s", exit.ExitCode, exit.Message)))
				}
			}
		}
		return false, nil
	})
	return cmp.Or(context.Cause(ctx), err)
}

func exitedContainers(pod *corev1.Pod) map[string]*corev1.ContainerStateTerminated {
	exits := map[string]*corev1.ContainerStateTerminated{}
	if pod == nil {
		return exits
	}
	for _, status := range pod.Status.ContainerStatuses {
		for _, exit := range []*corev1.ContainerStateTerminated{
			status.State.Terminated, status.LastTerminationState.Terminated,
		} {
			if exit != nil && exit.ContainerID != "" {
				exits[exit.ContainerID] = exit
			}
		}
	}
	return exits
}

// LastLogLines is an ending for an error, or empty. It needs no Client.
func (p StaticPod) LastLogLines(ctx context.Context) string {
	ctx, cancel := retry.Within(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	output, err := p.Host.Run(ctx, host.Script{
		Name: "read-log", Text: logsScript, Args: []string{fullName(p.Manifest, p.Host.Node)},
	})
	if text := strings.TrimSpace(string(output)); err == nil && text != "" {
		return "\nlast log lines of " + p.mirrorName() + ":\n    " + strings.ReplaceAll(text, "\n", "\n    ")
	}
	return ""
}

// AwaitAnnotated waits until the mirror pod carries the manifest's endpoint annotation,
// which is how kubeadm finds the node.
func (p StaticPod) AwaitAnnotated(ctx context.Context) error {
	key := kubeadm.EndpointAnnotation(p.Manifest.Name)
	return p.Supervise(ctx, func(ctx context.Context) error {
		return p.awaitMirror(ctx, func(pod *corev1.Pod) (bool, error) {
			return pod != nil && (key == "" || pod.Annotations[key] != ""), nil
		})
	})
}

// AwaitGone waits until the kubelet has stopped the pod, whose manifest has been removed.
func (p StaticPod) AwaitGone(ctx context.Context) error {
	if err := p.awaitMirror(ctx, func(pod *corev1.Pod) (bool, error) { return pod == nil, nil }); err != nil {
		return fmt.Errorf("waiting for %s to stop: %w", p.mirrorName(), err)
	}
	return nil
}

// AwaitNoticed gives the kubelet a moment to take up a manifest that was only just written. Without that,
// AwaitGone could take a pod that is about to start for one that has stopped.
func (p StaticPod) AwaitNoticed(ctx context.Context) {
	ctx, cancel := retry.Within(ctx, 5*time.Second)
	defer cancel()
	_ = p.awaitMirror(ctx, func(pod *corev1.Pod) (bool, error) { return pod != nil, nil }) // it may never
}
