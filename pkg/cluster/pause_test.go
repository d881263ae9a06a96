package cluster

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func TestAPauseImageIsFoundThatTheNodeDoesNotList(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/api/v1/nodes/busy/proxy/metrics/cadvisor", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `container_threads{container="web",image="example.test/web:1"} 1
container_threads{container="",id="/kubepods/pod1/a",image="example.test:5000/pause:3.6",name="a"} 1
`)
	})
	server := httptest.NewServer(mux)
	defer server.Close()
	client := kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL})
	state := State{Config: kubeadm.ClusterConfiguration{KubernetesVersion: "v1.33.4", ImageRepository: "registry.k8s.io"}}
	for name, want := range map[string]string{
		"busy": "example.test:5000/pause:3.6", "silent": "registry.k8s.io/pause:3.10",
	} {
		if got := state.PauseImage(t.Context(), client, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}
