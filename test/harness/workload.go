//go:build e2e && linux

package harness

import (
	"fmt"
	"testing"
)

// Workload runs a pod on each node, and returns a test that its container is still the same process.
func (r *Rig) Workload(t *testing.T, nodes ...int) (expectUntouched func(*testing.T)) {
	t.Helper()
	for _, node := range nodes {
		r.Apply(t, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: web-n%d, labels: {app: web}},
			spec: {nodeName: n%[1]d, automountServiceAccountToken: false, containers: [{name: web, image: %q}]}}`, node,
			r.PauseImage()))
	}
	r.Kubectl(t, "wait", "--for=condition=Ready", "--timeout=3m", "pod", "-l", "app=web")
	containers := func(t *testing.T) string {
		return r.Kubectl(t, "get", "pod", "-l", "app=web", "-o",
			"jsonpath={range .items[*].status.containerStatuses[*]}{.containerID} {.restartCount} "+
				"{.state.running.startedAt}{end}")
	}
	before := containers(t)
	return func(t *testing.T) {
		t.Helper()
		if after := containers(t); after != before {
			t.Errorf("the workloads were %s, and are now %s", before, after)
		}
	}
}
