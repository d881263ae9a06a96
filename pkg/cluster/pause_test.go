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

func TestTheSandboxImageIsFoundWhateverItsName(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/api/v1/nodes/busy/proxy/metrics/cadvisor", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `container_threads{container="web",image="example.test/web/pause:1",pod="web"} 1
container_threads{container="",id="/kubepods/pod1",image="",name="",namespace="default",pod="web"} 1
container_threads{container="",id="/docker/b",image="example.test/no-pod:1",name="b",namespace="",pod=""} 1
container_threads{container="",id="/kubepods/pod1/a",image="example.test:5000/sandbox:3.6",name="a",pod="web"} 1
`)
	})
	server := httptest.NewServer(mux)
	defer server.Close()
	client := kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL})
	state := State{Config: kubeadm.ClusterConfiguration{KubernetesVersion: "v1.33.4", ImageRepository: "registry.k8s.io"}}
	for _, test := range []struct{ node, listed, want string }{
		{"busy", "", "example.test:5000/sandbox:3.6"},
		{"busy", "example.test/web/pause:1", "example.test:5000/sandbox:3.6"},
		{"busy", "registry.k8s.io/pause:3.10", "registry.k8s.io/pause:3.10"},
		{"busy", "registry.k8s.io/pause:3.8", "registry.k8s.io/pause:3.8"},
		{"silent", "example.test/pause:3.8", "example.test/pause:3.8"},
		{"silent", "", "registry.k8s.io/pause:3.10"},
	} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: test.node}}
		node.Status.Images = []corev1.ContainerImage{{Names: []string{test.listed}}}
		if got := state.PauseImage(t.Context(), client, node); got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}
