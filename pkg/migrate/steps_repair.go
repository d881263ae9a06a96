package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/internal/await"
	"github.com/cpjoin/cpjoin/internal/retry"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

const (
	restartTimeout = 4 * time.Minute
	healthTimeout  = 2 * time.Minute
	settleTime     = 5 * time.Second
)

// steps restarts the pod under a guard. If that takes the only API server away for good, the node hears
// nothing more from the workstation, and puts the manifest back by itself.
func (r repair) steps() []operation.Step {
	n, g := r.node, guard.New(r.node.host, r.guardName())
	change := operation.Step{
		Node: n.Name, Description: "repair the endpoint annotation of " + r.component + ", which restarts it, under a guard",
		Do: func(ctx context.Context) error {
			replaced, err := r.hashToReplace(ctx)
			if err != nil {
				return err
			}
			if err := n.writeGuarded(ctx, g, r.manifest); err != nil {
				return err
			}
			return r.unlessRestored(ctx, g, func(ctx context.Context) error { return r.awaitSettled(ctx, replaced) })
		},
		Undo: func(ctx context.Context) error { return r.undo(ctx, g) },
	}
	return n.onePart(operation.Step{Node: n.Name, Description: r.readyDescription(), Do: r.makeReady}, change, n.keepStep(g, change, "the manifest of "+r.component))
}

// unlessRestored cuts a wait short, with the node's own report, once the node has put the manifest back.
func (r repair) unlessRestored(ctx context.Context, g *guard.Guard, wait func(context.Context) error) error {
	waiting, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		for pause(waiting, settleTime) == nil {
			if _, err := g.Original(waiting, r.manifest.name); errors.Is(err, guard.ErrFired) {
				stop(err)
			}
		}
	}()
	err := wait(waiting)
	if cause := context.Cause(waiting); errors.Is(cause, guard.ErrFired) {
		return cause
	}
	return err
}

func pause(ctx context.Context, length time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(length):
		return nil
	}
}

func (r repair) readyDescription() string {
	if r.component == kubeadm.Etcd {
		return "see that the control plane is healthy, and move etcd's leadership away if another member can take it"
	}
	return "see that the control plane is healthy"
}

func (r repair) makeReady(ctx context.Context) error {
	n := r.node
	for _, peer := range n.state.ControlPlane() {
		if peer.Pods[kubeadm.APIServer] != nil {
			if _, err := r.awaitReady(ctx, healthTimeout, kubeadm.MirrorPodName(kubeadm.APIServer, peer.Name), func(*corev1.Pod) bool { return true }); err != nil {
				return err
			}
		}
	}
	if r.component == kubeadm.Etcd {
		return n.etcd.YieldLeadership(ctx, r.peerURL())
	}
	return n.awaitEtcd(ctx)
}

func (r repair) peerURL() string {
	return controlplane.Manifests{r.component: r.pod}.EtcdPeerURL()
}

func (j *job) awaitEtcd(ctx context.Context) error {
	if j.etcd == nil {
		return nil
	}
	return retry.For(ctx, healthTimeout, func(ctx context.Context) error {
		status, err := j.etcd.Status(ctx)
		return cmp.Or(err, status.Healthy())
	})
}

func (r repair) mirrorName() string { return kubeadm.MirrorPodName(r.component, r.node.Name) }

// hashToReplace is "" if an interrupted run has written the new manifest already.
func (r repair) hashToReplace(ctx context.Context) (hash string, err error) {
	current, err := r.node.host.ReadFile(ctx, r.manifest.name)
	if err != nil || string(current) == r.manifest.after {
		return "", err
	}
	pod, err := r.awaitReady(ctx, healthTimeout, r.mirrorName(), func(*corev1.Pod) bool { return true })
	if err != nil {
		return "", err
	}
	return pod.Annotations[corev1.MirrorPodAnnotationKey], nil
}

// awaitSettled goes by the hash, since a webhook may have put the annotation on the old mirror pod too.
// The kubelet makes the new mirror pod only after the old containers have stopped.
func (r repair) awaitSettled(ctx context.Context, replaced string) error {
	key := kubeadm.EndpointAnnotation(r.component)
	isNew := func(pod *corev1.Pod) bool {
		return pod.Annotations[corev1.MirrorPodAnnotationKey] != replaced && pod.Annotations[key] == r.pod.Annotations[key]
	}
	started, err := r.awaitReady(ctx, restartTimeout, r.mirrorName(), isNew)
	if err != nil {
		return err
	}
	if err := pause(ctx, settleTime); err != nil {
		return err
	}
	if err := r.awaitHealthy(ctx); err != nil {
		return err
	}
	settled, err := r.awaitReady(ctx, healthTimeout, r.mirrorName(), isNew)
	if err == nil && !slices.EqualFunc(started.Status.ContainerStatuses, settled.Status.ContainerStatuses,
		func(a, b corev1.ContainerStatus) bool { return a.ContainerID == b.ContainerID }) {
		return fmt.Errorf("%s did not stay up", r.mirrorName())
	}
	return err
}

// awaitHealthy asks the component and etcd themselves, since a pod's status lags.
func (r repair) awaitHealthy(ctx context.Context) error {
	if err := (controlplane.StaticPod{Client: r.node.session.Client, Host: r.node.host, Manifest: r.pod}).AwaitHealthy(ctx); err != nil {
		return err
	}
	return r.node.awaitEtcd(ctx)
}

func (r repair) awaitReady(ctx context.Context, limit time.Duration, name string, accept func(*corev1.Pod) bool) (found *corev1.Pod, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("gave up after %s", limit))
	defer cancel()
	err = await.Pod(ctx, r.node.session.Client, metav1.NamespaceSystem, name, func(pod *corev1.Pod) (bool, error) {
		found = pod
		return pod != nil && accept(pod) && slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
			return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
		}), nil
	})
	if err != nil {
		return nil, fmt.Errorf("waiting for %s to be ready: %w", name, err)
	}
	return found, nil
}

// undo keeps the manifest if another etcd member is down: the annotation harms nothing, and one more restart could cost the quorum.
func (r repair) undo(ctx context.Context, g *guard.Guard) error {
	finish := g.Restore
	if r.component == kubeadm.Etcd {
		status, err := r.node.etcd.Status(ctx)
		if own, _ := status.ByPeerURL(r.peerURL()); err == nil && own.Problem == "" && status.Healthy() != nil {
			finish = g.Confirm
		}
	}
	if err := finish(ctx); err != nil && !errors.Is(err, guard.ErrFired) {
		return err
	}
	// The old manifest restarts the pod again, and the lock must keep others from the next member until that is over.
	if err := pause(ctx, settleTime); err != nil {
		return err
	}
	if err := controlplane.AwaitAllServing(ctx, r.node.host, controlplane.Manifests{r.component: r.pod}, restartTimeout); err != nil {
		return err
	}
	return r.node.forget(ctx)
}
