package migrate

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

func (n *node) socketSteps() []operation.Step {
	if !n.changeable() {
		return nil
	}
	var steps []operation.Step
	switch {
	case n.kubeletChange != nil:
		description := "write the CRI socket to the kubelet's files"
		if n.kubeletChange.Kubelet != nil {
			description += ", and restart it under a guard"
		}
		steps = n.changeSteps(n.kubeletChange, description, "the kubelet's files")
	case n.journaled && len(n.repairs) == 0:
		steps = append(steps, n.job.journal.Close(n.Name, "close the journal's entry of an interrupted run"))
	}
	if !maps.Equal(n.socket.before, n.socket.after) {
		steps = append(steps, n.annotateStep())
	}
	return steps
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
			return kube.EditNode(ctx, n.job.Session.Client, n.Name, func(node *corev1.Node) {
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
