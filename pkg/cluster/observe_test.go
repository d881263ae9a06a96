package cluster

import (
	"maps"
	"slices"
	"testing"

	"github.com/cpjoin/cpjoin/test/sim/api"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
	server := api.New("v1.33.4")
	for _, name := range []string{"cp", "asked", "other"} {
		server.Put(namedNode(name))
	}
	for _, pod := range [][2]string{
		{kubeadm.APIServer, "cp"}, {"kube-vip", "cp"}, {"lvscare", "asked"}, {"lvscare", "other"},
	} {
		server.Put(tieredMirrorPod(pod[0], pod[1]))
	}
	state, err := Observe(t.Context(), server.Client(nil), "asked")
	if err != nil {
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
