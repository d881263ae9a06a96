//go:build linux

package rescue

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/kubeconfig"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

const kubeconfigPath = home + "/kubeconfig"

// localKubeconfig is admin.conf, without the endpoint, which may still lead elsewhere.
func (f *facts) localKubeconfig() ([]byte, error) {
	text, err := kubeconfig.WithServer(f.files[kubeadm.AdminKubeconfig].Data, "https://"+f.endpoint().String())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", kubeadm.AdminKubeconfig, err)
	}
	return text, nil
}

func (f *facts) client() (kubernetes.Interface, error) {
	text, err := f.localKubeconfig()
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(text)
	if err != nil {
		return nil, err
	}
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	return kubernetes.NewForConfig(config)
}

// writeKubeconfig writes one that it has seen to work.
func (r *Run) writeKubeconfig(ctx context.Context, f *facts) error {
	client, err := f.client()
	if err != nil {
		return err
	}
	if _, err := retry.Value(ctx, func(ctx context.Context) (*corev1.NodeList, error) {
		return client.CoreV1().Nodes().List(ctx, metav1.ListOptions{Limit: 1})
	}); err != nil {
		return fmt.Errorf("the API server is ready, but %s does not work: %w", kubeadm.AdminKubeconfig, err)
	}
	text, _ := f.localKubeconfig() // the client was made from it
	r.result.Kubeconfig = kubeconfigPath
	return errors.Join(os.MkdirAll(home, 0o700), os.WriteFile(kubeconfigPath, text, 0o600))
}

func (r *Run) tidyStep() operation.Step {
	return operation.Step{
		Description: "drop the lock, journal and helper pods of earlier runs, and mark this Node as control plane",
		Commit:      true, Do: r.tidy,
		// A later round comes back to it.
		Done: func(context.Context) (bool, error) { return r.alarmed, nil },
	}
}

func (r *Run) tidy(ctx context.Context) error {
	f, restored := &facts{}, r.state.Restored
	if err := f.readFiles(ctx, r.host); err != nil {
		return err
	}
	client, err := f.client()
	if err != nil {
		return err
	}
	if err := operation.ForgetRuns(ctx, client); err != nil {
		return err
	}
	state, err := cluster.Observe(ctx, client)
	if err != nil {
		return err
	}
	// A stopped machine still has the keys, which `remove` deletes only from a control-plane node.
	marked := []string{restored.Node}
	for _, p := range restored.Peers {
		if p.State == peerStopped {
			marked = append(marked, p.Node)
		}
	}
	for _, name := range marked {
		if err := mark(ctx, client, state, name, name == restored.Node); err != nil {
			return fmt.Errorf("marking Node %s: %w", name, err)
		}
	}
	r.result.Next = nextCommands(state, restored, marked[1:])
	r.noteAside(restored.Dir)
	r.state.Restored = nil
	return r.state.save(home)
}

// mark gives a Node what kubeadm would, unless it is a control-plane node already. It waits for this machine's own.
func mark(ctx context.Context, client kubernetes.Interface, state *cluster.State, name string, own bool) error {
	if known := state.Nodes[name]; known != nil && known.HasLabel(kubeadm.ControlPlaneRole) {
		return nil
	}
	taint := corev1.Taint{Key: kubeadm.ControlPlaneRole, Effect: corev1.TaintEffectNoSchedule}
	tainted := func(n *corev1.Node) bool {
		return slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) })
	}
	return retry.For(ctx, retry.Patience, func(ctx context.Context) error {
		node, err := client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) && !own {
			return nil // its kubelet registers it as a worker
		} else if err != nil {
			return err
		}
		metav1.SetMetaDataLabel(&node.ObjectMeta, kubeadm.ControlPlaneRole, "")
		for _, other := range state.Nodes {
			if tainted(other.Object) && !tainted(node) {
				node.Spec.Taints = append(node.Spec.Taints, taint)
			}
			if other.HasLabel(corev1.LabelNodeExcludeBalancers) {
				metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelNodeExcludeBalancers, "")
			}
			// kubeadm reads it in every upgrade, until 1.34.
			if other.Object.Annotations[kubeadm.CRISocketAnnotation] != "" && own &&
				node.Annotations[kubeadm.CRISocketAnnotation] == "" {
				settings, err := cluster.ReadKubeletSettings(ctx, client, name)
				if err != nil {
					return err
				}
				metav1.SetMetaDataAnnotation(&node.ObjectMeta, kubeadm.CRISocketAnnotation,
					kubeadm.SocketURL(settings.ContainerRuntimeEndpoint))
			}
		}
		_, err = client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{})
		return err
	})
}

// nextCommands takes the dead out first, since a promotion wants every control-plane node.
func nextCommands(state *cluster.State, restored *work, stopped []string) (commands []string) {
	for _, node := range state.Sorted() {
		if node.Name == restored.Node || !node.InControlPlane() || slices.Contains(stopped, node.Name) {
			continue
		}
		command := "kubectl cpjoin remove " + node.Name
		// One that the snapshot alone takes for a member has been a worker since.
		if !slices.ContainsFunc(restored.Peers, func(p peer) bool { return p.Name == node.Name && p.State == peerUp }) {
			command += " --delete-node"
		}
		commands = append(commands, command)
	}
	// Enough for three members, if there were as many.
	missing := max(min(len(commands), 2-len(stopped)), 0)
	for _, name := range stopped {
		commands = append(commands, "kubectl cpjoin remove "+name)
	}
	if joining := append(slices.Clone(stopped), slices.Repeat([]string{"WORKER"}, missing)...); len(joining) > 0 {
		commands = append(commands, "kubectl cpjoin node "+strings.Join(joining, " "))
	}
	return commands
}
