package sim

import (
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func TestAResumedEndpointChangeRestartsNoProxyTwice(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		topology, restarts := Topology{ControlPlanes: 3}, map[string]int{}
		s := endpointChange(topology)
		s.Topology = topology
		s.Prepare = func(c *Cluster) {
			c.API.Observe(func(old, now runtime.Object) {
				if pod, isPod := old.(*corev1.Pod); isPod && now == nil && pod.Labels["k8s-app"] == proxyName {
					restarts[pod.Spec.NodeName]++
				}
			})
		}
		result := s.Play(Case{Seed: 1, Strikes: []Strike{
			{Fault: Kill, At: "api delete pods kube-proxy-n2#1"}, {Fault: Interrupt, At: "api delete pods kube-proxy-w1#1"},
		}}, dir, nil)
		if result.Struck != 2 || len(result.Violations) > 0 || len(restarts) != 4 {
			t.Errorf("%d strikes, %v, and the restarts %v", result.Struck, result.Violations, restarts)
		}
		for node, count := range restarts {
			if count != 1 {
				t.Errorf("kube-proxy on %s restarted %d times", node, count)
			}
		}
	})
}
