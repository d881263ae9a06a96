//go:build e2e && matrix && linux

package upgrade

import (
	"fmt"
	"testing"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

// TestMatrixExternalEtcd needs no waiver: that etcd's version and its number of members are not the upgrade's business.
func TestMatrixExternalEtcd(t *testing.T) {
	r := up(t, lab.Options{ControlPlanes: 2, ExternalEtcd: true, Images: []string{nextVersion}})
	etcd := func() state {
		found := r.collect(t, "sha256sum "+lab.ExternalEtcdDir+"/*")
		listener, err := r.Command(t.Context(), "ss", "-Hltnp", "sport = :2379").Output()
		must(t, err)
		expectContains(t, "the workstation's listeners", string(listener), `"etcd"`)
		found["process"] = string(listener)
		return found
	}
	tcpOnly, err := r.UseCloudBalancer(t.Context())
	must(t, err)
	before, expectWritesKept := etcd(), r.write(t)
	expectNoFailure := r.Clients(t, map[string]lab.Client{
		"a balancer that retries nothing": {}, "one that checks TCP": {Address: tcpOnly.String()},
		"one connection": {KeepsConnection: true},
	})

	r.apply(t, 0).expect(t, "succeeded n1=upgraded n2=upgraded")

	expectNoFailure()
	r.expectFinished(t)
	before.expectSame(t, etcd())
	t.Run("no write is lost", expectWritesKept)
}

// TestMatrixTwoMembersAndDeadWorker needs consent to lose quorum, and comes back for the worker later.
func TestMatrixTwoMembersAndDeadWorker(t *testing.T) {
	const consent = "--ignore-checks=etcd-two-members"
	r := up(t, lab.Options{ControlPlanes: 2, Workers: 1, Images: []string{nextVersion}})

	t.Run("two members need consent", func(t *testing.T) {
		before := r.everything(t)
		got := r.apply(t, 1, noEtcdPatch)
		got.expectOutcome(t, "blocked")
		got.expectFinding(t, finding{Check: "etcd-two-members", Severity: "blocking"}, "quorum")
		before.expectSame(t, r.everything(t))
	})
	harness.Step(t, "a NotReady worker is skipped", func(t *testing.T) {
		must(t, r.Node(3).PowerOff(t.Context()))
		// The node controller would take most of a minute to write the same.
		r.Kubectl(t, "patch", "node", "n3", "--subresource=status", "-p",
			`{"status": {"conditions": [{"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown"}]}}`)
		expectWritesKept := r.write(t)

		got := r.apply(t, 0, noEtcdPatch, consent)

		got.expect(t, "succeeded n1=upgraded n2=upgraded n3=skipped")
		got.expectFinding(t, finding{Check: "node-skipped", Severity: "warning", Node: "n3"})
		r.expectUpgraded(t, 1, 2)
		expectWritesKept(t)
	})
	t.Run("and upgraded when it is back", func(t *testing.T) {
		must(t, r.Node(3).PowerOn(t.Context()))
		r.Kubectl(t, "wait", "--for=condition=Ready", "--timeout=3m", "node/n3")
		r.expectKubelet(t, 3, "v"+r.Version())
		r.apply(t, 0, "--nodes=n3").expectOutcome(t, "succeeded")
		r.expectFinished(t)
	})
}

// TestMatrixKubeadmStrategy lets stock kubeadm restart the components, as an UpgradeConfiguration says.
func TestMatrixKubeadmStrategy(t *testing.T) {
	r := up(t, lab.Options{Images: []string{nextVersion}})
	config := configFlag(t, fmt.Sprintf(`apiVersion: kubeadm.k8s.io/v1beta4
kind: UpgradeConfiguration
apply:
  skipPhases: [addon/kube-proxy]
  ignorePreflightErrors: [%s]
`, lab.UpgradePreflightErrors))
	before, expectWritesKept := r.certificates(t, 1), r.write(t)

	r.apply(t, 0, noEtcdPatch, "--strategy=kubeadm", config).expect(t, "succeeded n1=upgraded")

	r.expectUpgraded(t, 1)
	r.expectAddOnImage(t, "daemonset/kube-proxy", "kube-proxy:v"+r.Version())
	// kubeadm keeps a manifest there only when it has replaced it itself.
	expectContains(t, "kubeadm's backups", r.Shell(t, 1, "find /etc/kubernetes -path '*/kubeadm-backup-manifests-*'"),
		"kube-apiserver.yaml")
	t.Run("certificates", func(t *testing.T) { r.expectRenewed(t, 1, before) })
	t.Run("no write is lost", expectWritesKept)
	r.expectKubeadmAgrees(t)
	r.expectTidy(t)
}
