package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/pager"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

// AllNodes lists every node, sorted by name. To stay small they lack managedFields, and all images but pause images.
func AllNodes(ctx context.Context, client kubernetes.Interface) ([]corev1.Node, error) {
	var nodes []corev1.Node
	err := Each(ctx, client.CoreV1().Nodes().List, metav1.ListOptions{}, func(node *corev1.Node) {
		var pause []corev1.ContainerImage
		for _, image := range node.Status.Images {
			if slices.ContainsFunc(image.Names, host.IsPauseImage) {
				pause = append(pause, image)
			}
		}
		node.ManagedFields, node.Status.Images = nil, pause
		nodes = append(nodes, *node)
	})
	if err != nil {
		return nil, fmt.Errorf("listing the nodes: %w", err)
	}
	var each []*corev1.Node
	for i := range nodes {
		each = append(each, &nodes[i])
	}
	awaitStartingKubelets(ctx, client, each)
	slices.SortFunc(nodes, func(a, b corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes, nil
}

// Each visits the items of a list that may be long, a page at a time.
func Each[List, Item runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (List, error),
	options metav1.ListOptions, visit func(Item),
) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return retry.Value(ctx, func(ctx context.Context) (List, error) { return list(ctx, options) })
	})
	pages.PageBufferSize = 0
	return pages.EachListItem(ctx, options, func(object runtime.Object) error {
		item, ok := object.(Item)
		if !ok {
			return fmt.Errorf("the list holds a %T", object)
		}
		visit(item)
		return nil
	})
}
