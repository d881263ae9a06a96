package migrate

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/internal/await"
	"github.com/cpjoin/cpjoin/internal/retry"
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
		Undo: func(ctx context.Context) error { return r.undo(ctx, g) },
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
	// The window would blame itself for whatever fails here, and restart the node a second time to undo it.
	if err := controlplane.AwaitAllServing(ctx, n.host, n.manifests, healthTimeout); err != nil {
		return err
	}
	if err := retry.For(ctx, healthTimeout, func(ctx context.Context) error {
		_, err := n.host.Command(ctx, n.machine.Kubectl, "--kubeconfig", kubeadm.AdminKubeconfig, "--request-timeout=10s",
			"--server", "https://"+n.apiEndpoint().String(), "--insecure-skip-tls-verify", "get", "--raw", "/api/v1/nodes/"+n.Name+"/proxy/healthz")
		return err
	}); err != nil {
		return fmt.Errorf("the node cannot reach its kubelet with %s, and needs that to judge its own restart: %w", kubeadm.AdminKubeconfig, err)
	}
	return r.awaitStandIns(ctx)
}

func (r repair) awaitStandIns(ctx context.Context) error {
	n := r.node
	for _, peer := range n.state.ControlPlane() {
		if peer.Pods[kubeadm.APIServer] != nil {
			if err := n.awaitMirror(ctx, kubeadm.MirrorPodName(kubeadm.APIServer, peer.Name), "ready", cluster.PodReady); err != nil {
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

// runWindow returns the window's output. It opens none if an interrupted run has swapped the manifest already.
func (r repair) runWindow(ctx context.Context, g *guard.Guard) (string, error) {
	if current, err := r.node.host.ReadFile(ctx, r.manifest.name); err != nil || string(current) == r.manifest.after {
		return "", err
	}
	if err := r.node.arm(ctx, g, r.manifest); err != nil {
		return "", err
	}
	staged, err := g.Stage(ctx, []byte(r.manifest.after))
	if err != nil {
		return "", err
	}
	// Again, since the way to the node may have been cut for minutes.
	if err := r.awaitStandIns(ctx); err != nil {
		return "", err
	}
	job := r.window(staged).Job()
	if err := g.Start(ctx, job); err != nil {
		return "", err
	}
	return g.Await(ctx, job.Limit)
}

func (r repair) window(staged string) controlplane.Window {
	n, path := r.node, r.manifest.name
	return controlplane.Window{
		Node: n.Name, Files: map[string]string{path: staged}, Expected: map[string][]byte{path: []byte(r.manifest.before)},
		Limit: windowLimit, Before: n.manifests, After: n.manifests, Endpoint: n.apiEndpoint(), Kubectl: n.machine.Kubectl,
		Stop: slices.DeleteFunc(n.state.Config.Components(), func(component string) bool { return component == kubeadm.Etcd && r.component != kubeadm.Etcd }),
	}
}

// apiEndpoint goes by the flags first, since an annotation that is left as it is may be wrong.
func (n *node) apiEndpoint() netip.AddrPort {
	endpoint, err := kubeadm.ParseAPIEndpoint(kubeadm.JudgeEndpoint(kubeadm.APIServer, n.manifests[kubeadm.APIServer]).Want)
	if err != nil {
		endpoint, _ = n.APIEndpoint()
	}
	return endpoint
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

func (j *job) awaitMirror(ctx context.Context, name, state string, reached func(*corev1.Pod) bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, healthTimeout, fmt.Errorf("gave up after %s", healthTimeout))
	defer cancel()
	if err := await.Pod(ctx, j.session.Client, metav1.NamespaceSystem, name, func(pod *corev1.Pod) (bool, error) { return pod != nil && reached(pod), nil }); err != nil {
		return fmt.Errorf("waiting for %s to be %s: %w", name, state, err)
	}
	return nil
}

// undo keeps a window that ended well: the annotation harms nothing, and one more restart could cost the quorum.
func (r repair) undo(ctx context.Context, g *guard.Guard) error {
	if err := controlplane.SettleWindow(ctx, g, windowLimit); err != nil {
		return err
	}
	// The lock must keep others from the next member until this one is back.
	if err := controlplane.AwaitAllServing(ctx, r.node.host, r.node.manifests, windowLimit); err != nil {
		return err
	}
	return r.node.forget(ctx)
}
