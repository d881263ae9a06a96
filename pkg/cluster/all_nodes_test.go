package cluster

import (
	"context"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/cpjoin/cpjoin/pkg/kube"
)

func TestAllNodesKeepsOnlyPauseImages(t *testing.T) {
	large := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "a", ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "kubelet"}}},
	}
	large.Status.Images = []corev1.ContainerImage{{Names: []string{"r/shop:1"}}, {Names: []string{"r/pause:3.10"}}}
	nodes, err := AllNodes(t.Context(),
		fake.NewSimpleClientset(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "b"}}, large))
	if err != nil || len(nodes) != 2 {
		t.Fatalf("got %v, %v", nodes, err)
	}
	if first := nodes[0].Object; first.Name != "a" || first.ManagedFields != nil || len(first.Status.Images) != 1 ||
		first.Status.Images[0].Names[0] != "r/pause:3.10" {
		t.Errorf("got %+v", first)
	}
}

func TestEachAsksAgainForAPageThatFailed(t *testing.T) {
	page := func(name, next string) *corev1.NodeList {
		return &corev1.NodeList{
			ListMeta: metav1.ListMeta{Continue: next},
			Items:    []corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: name}}},
		}
	}
	var asked, seen []string
	err := kube.Each(t.Context(), func(_ context.Context, options metav1.ListOptions) (*corev1.NodeList, error) {
		asked = append(asked, options.Continue)
		switch len(asked) {
		case 1:
			return page("a", "more"), nil
		case 2:
			return nil, apierrors.NewServiceUnavailable("restarting")
		}
		return page("b", ""), nil
	}, metav1.ListOptions{}, func(node *corev1.Node) { seen = append(seen, node.Name) })
	if err != nil || !slices.Equal(seen, []string{"a", "b"}) || !slices.Equal(asked, []string{"", "more", "more"}) {
		t.Errorf("saw %q after asking for %q: %v", seen, asked, err)
	}
}
