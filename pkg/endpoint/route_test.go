package endpoint

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const n1, newEndpoint = "10.0.0.1:6443", "new:6443"

func routeFrom(endpoint, published string, further ...Address) route {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{kubeadm.APIEndpointAnnotation: n1}}}
	return newRoute(&cluster.State{
		Config: kubeadm.ClusterConfiguration{ControlPlaneEndpoint: endpoint}, ClusterInfoServer: published,
		Nodes: map[string]*cluster.Node{
			"n1": {Object: &corev1.Node{}, Pods: map[string]*corev1.Pod{kubeadm.APIServer: pod}},
		},
	}, at(newEndpoint), further...)
}

func TestPreviousEndpoints(t *testing.T) {
	for want, r := range map[string]route{
		"[10.0.0.1:6443]":    routeFrom("", "https://"+n1),
		"[old:6443]":         routeFrom("OLD", ""),
		"[old:8443 old:443]": routeFrom("old:8443", "https://old"),
		"[]":                 routeFrom(newEndpoint, "https://"+newEndpoint),
		"[older:1]":          routeFrom(newEndpoint, "", at("older:1"), at(newEndpoint)),
	} {
		if got := fmt.Sprint(r.previous); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestWhichKubeconfigsMove(t *testing.T) {
	const kubelet, admin, scheduler = kubeadm.KubeletKubeconfig, kubeadm.AdminKubeconfig,
		"/etc/kubernetes/scheduler.conf"
	for _, test := range []struct {
		endpoint, file, server, own string
		want                        verdict
	}{
		{"", kubelet, n1, "", moves},
		{"", kubelet, n1, n1, stays},
		{"", scheduler, n1, n1, stays},
		{"", admin, n1, n1, moves},
		{n1, kubelet, n1, "10.0.0.2:6443", moves},
		{"old:6443", admin, n1, n1, stays},
		{"old:6443", admin, "127.0.0.1:6443", n1, stays},
		{"old:6443", scheduler, "old:6443", n1, moves},
		{"old:6443", kubelet, "old:8443", "", elsewhere},
		{"old:6443", kubelet, "localhost:6443", "", elsewhere},
		{"old:6443", kubelet, newEndpoint, "", stays},
		{"127.0.0.1:8443", kubelet, "127.0.0.1:8443", n1, moves},
		// The endpoint was written into kubeadm-config by hand, and the workers were forgotten.
		{newEndpoint, kubelet, n1, "", moves},
	} {
		if got := routeFrom(test.endpoint, "").judge(test.file, at(test.server), at(test.own)); got != test.want {
			t.Errorf("%+v: got %d", test, got)
		}
	}
}
