//go:build e2e && matrix && linux

package node

import (
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/test/harness"
)

// testBrokenMemberChecks ruins the cluster.
func (r rig) testBrokenMemberChecks(t *testing.T) {
	r.Kubectl(t, "delete", "node", "n3")
	r.Kubectl(t, "-n", "kube-system", "delete", "pod", "--force", "--field-selector", "spec.nodeName=n3")
	for _, node := range []int{3, 4} {
		_, err := r.JoinWorker(t.Context(), node)
		harness.Must(t, err)
	}
	// Peers that are schedulable and in load balancers set the example too.
	r.Kubectl(t, "taint", "node", "n1", "n2", roleKey+"-")
	r.Kubectl(t, "label", "node", "n1", "n2", excludeKey+"-")
	r.Plugin(t, "node", "n3", "--yes", "--no-snapshot").Exits(0)
	if marks := r.Kubectl(t, "get", "node", "n3", "-o", "jsonpath={.metadata.labels} {.spec.taints}"); strings.Contains(
		marks, excludeKey) || strings.Contains(marks, "NoSchedule") {
		t.Errorf("n3 does not follow its peers: %s", marks)
	}

	t.Run("peers differ", func(t *testing.T) {
		r.until(t, 2, "sed -i 's/- kube-scheduler$/&\\n    - --v=2/' /etc/kubernetes/manifests/kube-scheduler.yaml",
			"sed -i /--v=2/d /etc/kubernetes/manifests/kube-scheduler.yaml")
		r.expectBlocked(t, map[string]string{"peers-differ:n4": "n2 has: --v=2"}, "n4")
	})

	r.Shell(t, 3,
		"rm /etc/kubernetes/manifests/kube-apiserver.yaml; systemctl stop kubelet; pkill -KILL -x kube-apiserver; "+
			"pkill -x etcd")
	r.expectBlocked(t,
		map[string]string{"etcd-health:n3": "member n3 is not healthy", "helper-start:n3": "did not take it up"}, "n4")
	r.Kubectl(t, "delete", "node", "n3")
	r.expectBlocked(t, map[string]string{"etcd-member-without-node": "member n3"}, "n4")
}
