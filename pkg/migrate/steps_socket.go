package migrate

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// restartsKubelet is false if only the instance file changes, which kubeadm reads and the kubelet does not.
func (n *node) restartsKubelet() bool {
	return n.guards[kubeletGuard] != "" ||
		slices.ContainsFunc(n.socket.files, func(e edit) bool { return e.changes() && e.name != kubeadm.KubeletInstanceConfig })
}

func (n *node) socketSteps() []operation.Step {
	if n.host == nil {
		return nil
	}
	var steps []operation.Step
	g := guard.New(n.host, kubeletGuard)
	switch {
	case n.restartsKubelet() || slices.ContainsFunc(n.socket.files, edit.changes):
		change := n.kubeletStep(g)
		steps = append(steps, change, n.keepStep(g, change, "the kubelet's files"))
	case n.journaled && len(n.repairs) == 0:
		steps = append(steps, operation.Step{Node: n.Name, Description: "close the journal's entry of an interrupted run", Do: n.forget, Commit: true})
	}
	if !maps.Equal(n.socket.before, n.socket.after) {
		steps = append(steps, n.annotateStep())
	}
	return n.onePart(steps...)
}

func (n *node) kubeletStep(g *guard.Guard) operation.Step {
	kubelet := controlplane.Kubelet{Client: n.session.Client, Host: n.host, Guard: g}
	description := "write the CRI socket to the kubelet's files"
	if n.restartsKubelet() {
		description += ", and restart it under a guard"
	}
	return operation.Step{
		Node: n.Name, Description: description,
		Do: func(ctx context.Context) error {
			if err := n.writeGuarded(ctx, g, n.socket.files...); err != nil || !n.restartsKubelet() {
				return err
			}
			if err := kubelet.RestartOnNewConfig(ctx); err != nil {
				return err
			}
			settings, err := cluster.ReadKubeletSettings(ctx, n.session.Client, n.Name)
			if now := settings.ContainerRuntimeEndpoint; err == nil && !sameSocket(now, n.kubelet.socket) {
				return fmt.Errorf("the restarted kubelet uses %s instead of %s; remove what sets that from its unit or drop-ins", now, n.kubelet.socket)
			}
			return err
		},
		Undo: func(ctx context.Context) error {
			if err := g.Restore(ctx); err != nil {
				return err
			}
			if err := kubelet.AwaitHealthy(ctx); err != nil {
				return err
			}
			return n.forget(ctx)
		},
	}
}

func (n *node) annotateStep() operation.Step {
	description := "mark the Node as migrated"
	if socket, kept := n.socket.after[kubeadm.CRISocketAnnotation]; kept {
		description = "set annotation " + kubeadm.CRISocketAnnotation + " to " + socket
	} else if _, had := n.socket.before[kubeadm.CRISocketAnnotation]; had {
		description += ", and remove annotation " + kubeadm.CRISocketAnnotation
	}
	return operation.Step{
		Node: n.Name, Description: description, Commit: true,
		Do: func(ctx context.Context) error {
			return cluster.EditNode(ctx, n.session.Client, n.Name, func(node *corev1.Node) {
				for _, key := range socketAnnotations {
					if value, wanted := n.socket.after[key]; wanted {
						metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, value)
					} else {
						delete(node.Annotations, key)
					}
				}
			})
		},
	}
}
