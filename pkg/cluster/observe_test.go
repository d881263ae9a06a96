package cluster

import (
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func tieredMirrorPod(component, node string) *corev1.Pod {
	return &corev1.Pod{Spec: corev1.PodSpec{NodeName: node}, ObjectMeta: metav1.ObjectMeta{
		Namespace: metav1.NamespaceSystem, Name: kubeadm.MirrorPodName(component, node),
		Labels:      map[string]string{kubeadm.ComponentLabel: component, kubeadm.TierLabel: kubeadm.ControlPlaneTier},
		Annotations: map[string]string{corev1.MirrorPodAnnotationKey: "hash"},
	}}
}

func namedNode(name string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func TestAWorkerWithAnotherTieredStaticPodIsAWorker(t *testing.T) {
	client := fake.NewSimpleClientset(namedNode("cp"), namedNode("asked"), namedNode("other"),
		tieredMirrorPod(kubeadm.APIServer, "cp"), tieredMirrorPod("kube-vip", "cp"),
		tieredMirrorPod("lvscare", "asked"), tieredMirrorPod("lvscare", "other"))
	state := &State{Nodes: map[string]*Node{}}
	if err := state.readNodes(t.Context(), client, []string{"asked"}); err != nil {
		t.Fatal(err)
	}
	if got := slices.Sorted(maps.Keys(state.Nodes)); !slices.Equal(got, []string{"asked", "cp"}) {
		t.Fatalf("the nodes are %q", got)
	}
	for name, want := range map[string][]string{"cp": {kubeadm.APIServer}, "asked": nil} {
		if got := slices.Sorted(maps.Keys(state.Nodes[name].Pods)); !slices.Equal(got, want) {
			t.Errorf("%s has the components %q, want %q", name, got, want)
		}
	}
}
