package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/internal/await"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

const (
	// kubeadm waits as long for a component.
	windowLimit   = 4 * time.Minute
	healthTimeout = 2 * time.Minute
)

// steps swaps the manifest in a window. A running kubelet would stop etcd, and then wait a minute to start it
// again, for an answer from the API server that needs that etcd.
func (r repair) steps() []operation.Step {
	n, g := r.node, guard.New(r.node.host, r.guardName())
	restarted := "its control plane"
	if r.component != kubeadm.Etcd {
		restarted = "the API server, the controller manager, the scheduler"
	}
	change := operation.Step{
		Node: n.Name, Description: fmt.Sprintf("repair the endpoint annotation of %s in a window, which restarts %s and the kubelet", r.component, restarted),
		Do: func(ctx context.Context) error {
			output, err := r.runWindow(ctx, g)
			if err != nil {
				return err
			}
			return r.verify(ctx, output)
		},
		Undo: func(ctx context.Context) error { return r.settle(ctx, g) },
	}
	return n.onePart(operation.Step{Node: n.Name, Description: r.readyDescription(), Do: r.makeReady}, change, n.keepStep(g, change, "the manifest of "+r.component))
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
			if err := n.awaitMirror(ctx, kubeadm.MirrorPodName(kubeadm.APIServer, peer.Name), "ready", isReady); err != nil {
				return err
			}
		}
	}
	if r.component == kubeadm.Etcd {
		return n.etcd.YieldLeadership(ctx, n.manifests.EtcdPeerURL())
	}
	return n.awaitEtcd(ctx)
}

func (j *job) awaitEtcd(ctx context.Context) error {
	if j.etcd == nil {
		return nil
	}
	return controlplane.AwaitEtcd(ctx, j.etcd)
}

// runWindow returns the window's output. One that an interrupted run opened, and that ends well, is not opened again.
func (r repair) runWindow(ctx context.Context, g *guard.Guard) (string, error) {
	output, err := g.Await(ctx, windowLimit)
	if !errors.Is(err, guard.ErrFired) && !errors.Is(err, guard.ErrNoJob) {
		return output, err
	}
	if err := r.node.arm(ctx, g, r.manifest); err != nil {
		return "", err
	}
	window, err := r.stage(ctx, g)
	if err != nil {
		return "", err
	}
	job := window.Job()
	if err := g.Start(ctx, job); err != nil {
		return "", err
	}
	return g.Await(ctx, job.Limit)
}

func (r repair) stage(ctx context.Context, g *guard.Guard) (controlplane.Window, error) {
	n, path := r.node, r.manifest.name
	endpoint, _ := (&cluster.Node{Pods: n.manifests}).APIEndpoint() // the API server's probe comes first
	window := controlplane.Window{
		Node: n.Name, Limit: windowLimit, Before: n.manifests, After: n.manifests, Endpoint: endpoint, Kubectl: n.machine.Kubectl,
		Stop: slices.DeleteFunc(n.state.Config.Components(), func(component string) bool { return component == kubeadm.Etcd && r.component != kubeadm.Etcd }),
	}
	// A guard that has no window may have had the new manifest written under it.
	current, err := n.host.ReadFile(ctx, path)
	if err != nil {
		return window, err
	} else if text := string(current); text != r.manifest.before && text != r.manifest.after {
		return window, errChangedMeanwhile(path)
	}
	staged, err := g.Stage(ctx, []byte(r.manifest.after))
	window.Files, window.Expected = map[string]string{path: staged}, map[string][]byte{path: current}
	return window, err
}

// verify looks from the workstation at a node whose window has ended.
func (r repair) verify(ctx context.Context, output string) error {
	n, key := r.node, kubeadm.EndpointAnnotation(r.component)
	if n.etcd != nil {
		// A connection that the restart has cut would otherwise wait out its back-off.
		n.etcd.Close()
	}
	stopped, _ := controlplane.WindowTimes(output)
	if err := (controlplane.Kubelet{Client: n.session.Client, Host: n.host}).AwaitHeartbeat(ctx, stopped); err != nil {
		return err
	}
	annotated := func(pod *corev1.Pod) bool { return pod.Annotations[key] == n.manifests[r.component].Annotations[key] }
	if err := n.awaitMirror(ctx, kubeadm.MirrorPodName(r.component, n.Name), "annotated", annotated); err != nil {
		return err
	}
	return n.awaitEtcd(ctx)
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
}

func (j *job) awaitMirror(ctx context.Context, name, state string, reached func(*corev1.Pod) bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, healthTimeout, fmt.Errorf("gave up after %s", healthTimeout))
	defer cancel()
	if err := await.Pod(ctx, j.session.Client, metav1.NamespaceSystem, name, func(pod *corev1.Pod) (bool, error) { return pod != nil && reached(pod), nil }); err != nil {
		return fmt.Errorf("waiting for %s to be %s: %w", name, state, err)
	}
	return nil
}

// settle keeps a window that ended well: the annotation harms nothing, and one more restart could cost the quorum.
func (r repair) settle(ctx context.Context, g *guard.Guard) error {
	if err := controlplane.SettleWindow(ctx, g, windowLimit); err != nil {
		return err
	}
	// The lock must keep others from the next member until this one is back.
	if err := controlplane.AwaitAllServing(ctx, r.node.host, r.node.manifests, windowLimit); err != nil {
		return err
	}
	return r.node.forget(ctx)
}
