package rehearse

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func fromYAML[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestARestartedKubeletAdmitsItsPodsAgain(t *testing.T) {
	const (
		fromAPI = "namespace: shop, annotations: {kubernetes.io/config.source: api}"
		plain   = "{metadata: {name: web, " + fromAPI +
			"}, spec: {containers: [{resources: {requests: {cpu: 1500m, memory: 3Gi, example.com/gone: 1}}}]}}"
		pinned = "{metadata: {name: db, " + fromAPI + "}, spec: {nodeSelector: {disk: ssd}}}"
		daemon = "{metadata: {name: agent, " + fromAPI +
			", ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, controller: true}]}, " +
			"spec: {securityContext: {sysctls: [{name: net.core.somaxconn}, {name: net.ipv4.tcp_syncookies}]}}}"
		stock = "{maxPods: 110, evictionHard: {memory.available: 100Mi}, allowedUnsafeSysctls: ['net.*']}"
	)
	for _, test := range []struct {
		name, pods, next string
		drained          bool
		want             []string
	}{
		{name: "all fit", pods: plain + "," + daemon, next: "{allowedUnsafeSysctls: [net/core/somaxconn], maxPods: 2}"},
		{name: "a label has gone", pods: pinned, next: stock, want: []string{"kill pod shop/db: the node's labels"}},
		{
			name: "the pod has ended",
			pods: "{spec: {nodeSelector: {disk: ssd}}, status: {phase: Succeeded}}",
			next: stock,
		},
		{name: "the pod is drained first", pods: pinned, next: stock, drained: true},
		{
			name: "a drain leaves a DaemonSet's", pods: daemon, next: "{}", drained: true,
			want: []string{"shop/agent: it sets the sysctl net.core.somaxconn"},
		},
		{
			name: "maxPods", pods: plain + ",{},{}", next: "{maxPods: 2}",
			want: []string{"OutOfpods: they take 3, and the node would have 2"},
		},
		{name: "a maxPods that the kubelet refuses", pods: "{}", next: "{maxPods: -1}"},
		{name: "podsPerCore", pods: "{},{},{}", next: "{podsPerCore: 1}", want: []string{"OutOfpods"}},
		{
			name: "reserved CPUs", pods: plain, next: "{reservedSystemCPUs: '0'}",
			want: []string{"OutOfcpu: they take 1500m, and the node would have 1"},
		},
		{name: "reserved memory", pods: plain, next: "{kubeReserved: {memory: 1Gi}}", want: []string{"OutOfmemory"}},
		{
			name: "reserved memory, without a threshold",
			pods: plain,
			next: "{kubeReserved: {memory: 1Gi}, evictionHard: {nodefs.available: 5%}}",
		},
		{
			name: "a threshold", pods: plain, next: "{evictionHard: {memory.available: 30%}}",
			want: []string{"OutOfmemory"},
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := kubeletWithFacts(nil)
			c.Drained = test.drained
			c.Node.Status = fromYAML[corev1.NodeStatus](t,
				"{capacity: {cpu: 2, memory: 4Gi, pods: 110}, allocatable: {cpu: 2, memory: 3996Mi, pods: 110}}")
			pods := fromYAML[[]corev1.Pod](t, "["+test.pods+"]")
			expectKubeletFindings(t,
				c.judgeAdmission(pods, fromYAML[kubeletSettings](t, stock), fromYAML[kubeletSettings](t, test.next)),
				test.want...)
		})
	}
}
