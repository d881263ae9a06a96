//go:build e2e && matrix && linux

package node

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/test/lab"
)

func (r rig) testOneToThree(t *testing.T, stacked bool) {
	expectWorkloadsUntouched := r.Workload(t, 2, 3)
	stopProbe := r.Probe(t.Context())
	var got result
	r.Plugin(t, "node", "n2", "n3", "--yes", "-o", "json").Exits(0).Decode(&got)
	if probe := stopProbe(); probe.Failed > 0 {
		t.Errorf("%d of %d API requests failed: %v", probe.Failed, probe.Total, probe.Errors)
	}
	if got.Outcome != "succeeded" || len(got.Findings) > 0 {
		t.Errorf("outcome %q with findings %+v, want a success with none", got.Outcome, got.Findings)
	}
	for i, node := range []int{2, 3} {
		if reported := got.Details.Nodes[i]; reported.Status != "promoted" ||
			reported.APIEndpoint != r.address(node, 6443) {
			t.Errorf("n%d is reported as %+v", node, reported)
		}
		r.expectControlPlane(t, node, 6443, stacked)
		r.expectKubeletTalksTo(t, node, r.address(node, 6443))
	}
	if info, err := os.Stat(got.Details.Snapshot); stacked &&
		(err != nil || info.Mode() != 0o600 || !strings.HasPrefix(got.Details.Snapshot, r.Home)) {
		t.Errorf("the snapshot %q is not a private file in the home directory: %v %v", got.Details.Snapshot, info, err)
	}
	if stacked {
		r.ExpectVoters(t, 1, "n1", "n2", "n3")
	}
	r.ExpectNoLeftovers(t, 1, 2, 3)
	r.awaitControlPlaneReady(t)
	expectWorkloadsUntouched(t)

	const untouched = "find /etc/kubernetes /var/lib/kubelet/config.yaml -printf '%p %C@\\n" +
		"' | sort; systemctl show -p MainPID kubelet"
	before := r.Shell(t, 2, untouched)
	r.Plugin(t, "node", "n2", "n3").Exits(0).Says("n2 is already a control-plane node; nothing changed",
		"n3 is already")
	if r.Shell(t, 2, untouched) != before {
		t.Error("a second run changed n2")
	}
}

// testPlainKubeadmTakesOver ends with n3 reset. kubeadm restarts the etcd of any node that joined, which
// takes over a minute, so only some callers ask for that.
func (r rig) testPlainKubeadmTakesOver(t *testing.T, stacked, upgradeEtcd bool) {
	// With nothing to renew, kubeadm leaves alone each manifest that is just as it would write it.
	const sums = "sha256sum /etc/kubernetes/manifests/kube-*"
	before := r.Shell(t, 3, sums)
	flags := " --etcd-upgrade=" + strconv.FormatBool(upgradeEtcd)
	if strings.HasPrefix(r.Version(), "1.30.") {
		flags += " --skip-phases=preflight" // it needs crictl, which the lab lacks
	}
	r.Shell(t, 3,
		"kubeadm upgrade node --certificate-renewal=false --ignore-preflight-errors="+lab.UpgradePreflightErrors+flags)
	if r.Shell(t, 3, sums) != before {
		t.Error("kubeadm upgrade node rewrote manifests, so they were not stock")
	}
	r.Shell(t, 3, "kubeadm reset --force")
	if stacked {
		r.ExpectVoters(t, 1, "n1", "n2")
	}
}
