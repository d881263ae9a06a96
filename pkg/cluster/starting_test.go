package cluster

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
)

func TestOnlyAStartingKubeletIsAskedAgain(t *testing.T) {
	node := func(status corev1.ConditionStatus, message string) *corev1.Node {
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1"}, Status: corev1.NodeStatus{
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status, Message: message}},
		}}
	}
	for message, want := range map[string]bool{
		"container runtime status check may not have completed yet": true,
		"PLEG is not healthy: pleg has yet to be successful":        true,
		"container runtime is down":                                 false,
	} {
		seen := node(corev1.ConditionFalse, message)
		awaitStartingKubelets(t.Context(), fake.NewClientset(node(corev1.ConditionTrue, "")), []*Node{NodeOf(seen)})
		if got := NodeOf(seen).Ready(); got != want {
			t.Errorf("after %q, Ready is %t", message, got)
		}
	}
}
