package kube

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/test/sim/api"
)

func TestSwapKeepsAnotherAdminsEdit(t *testing.T) {
	for stored, want := range map[string]string{"before": "after", "after": "after", "theirs": "theirs"} {
		server := api.New("v1.33.4")
		server.Put(&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: "c"}, Data: map[string]string{"key": stored},
		})
		err := EditConfigMap(t.Context(), server.Client(nil), "n", "c", func(data map[string]string) error {
			return Swap(data, "key", "before", "after")
		})
		now, _ := api.Get[*corev1.ConfigMap](server, "n", "c")
		if now.Data["key"] != want || (err != nil) != (want == "theirs") {
			t.Errorf("from %q: got %q, %v", stored, now.Data["key"], err)
		}
	}
}
