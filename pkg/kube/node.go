package kube

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/retry"
)

// EditNode patches a Node with what edit changes. edit may be called again, on a newer copy.
func EditNode(ctx context.Context, client kubernetes.Interface, name string, edit func(*corev1.Node)) error {
	nodes := client.CoreV1().Nodes()
	return retry.Call(ctx, func(ctx context.Context) error {
		node, err := nodes.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		edited := node.DeepCopy()
		edit(edited)
		// This puts the resource version in the patch.
		// Taints are replaced as a whole, so another's change must conflict.
		node.ResourceVersion = ""
		patch, err := nodePatch(node, edited)
		if err == nil {
			_, err = nodes.Patch(ctx, name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
		}
		return err
	})
}

func nodePatch(before, after *corev1.Node) ([]byte, error) {
	original, err := json.Marshal(before)
	if err != nil {
		return nil, err
	}
	modified, err := json.Marshal(after)
	if err != nil {
		return nil, err
	}
	return strategicpatch.CreateTwoWayMergePatch(original, modified, corev1.Node{})
}
