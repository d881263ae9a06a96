//go:build e2e && matrix && linux

package upgrade

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

const (
	patchedFlag = "--profiling=false"
	editedFlag  = "--terminated-pod-gc-threshold=77"
)

// TestMatrixTwoMinors takes one air-gapped node with patches,
// hand edits and no add-ons from 1.32 to 1.34 in one command.
func TestMatrixTwoMinors(t *testing.T) {
	r := up(t, lab.Options{Version: "1.32.3", Images: []string{"1.33.4", nextVersion}})
	r.source = binariesFlag(t, "1.32.3", "1.33.4", nextVersion)
	r.Kubectl(t, "-n", "kube-system", "delete", "daemonset/kube-proxy", "configmap/kube-proxy")

	harness.Step(t, "patches are applied at the same version", func(t *testing.T) {
		same := r
		same.target = "v" + r.Version()
		same.apply(t, 0, patchesWithFlag(t, "kube-scheduler", patchedFlag)).expectOutcome(t, "succeeded")
		expectContains(t, "the scheduler", r.Shell(t, 1, "pgrep -a -x kube-scheduler"), patchedFlag)
	})
	r.Shell(t, 1, "echo 'maxPods: 77' >>"+kubeletConfig+"; systemctl restart kubelet")
	r.addFlagByHand(t, 1, "kube-controller-manager", editedFlag)
	r.awaitFlag(t, 1, "kube-controller-manager", editedFlag)
	r.awaitFlag(t, 1, "kube-scheduler", patchedFlag)
	r.deploy(t, "web", 1, "")

	t.Run("hand edits stop it", func(t *testing.T) {
		before := r.everything(t)
		got := r.apply(t, 1, noEtcdPatch)
		got.expectOutcome(t, "blocked")
		got.expectFinding(t, finding{Check: "hand-edits", Severity: "blocking", Node: "n1"}, editedFlag)
		got.expectFinding(t, finding{Check: "hand-edits", Severity: "blocking", Node: "n1"}, "maxPods")
		for _, found := range got.Findings {
			expectLacks(t, "a finding", found.Problem, patchedFlag)
		}
		before.expectSame(t, r.everything(t))
	})
	t.Run("keep-edits", r.testTwoMinors)
}

func (r rig) testTwoMinors(t *testing.T) {
	podUID := func() string {
		return r.Kubectl(t, "get", "pods", "-l", "app=web", "-o", "jsonpath={.items[*].metadata.uid}")
	}
	pod, before, expectWritesKept := podUID(), r.certificates(t, 1), r.write(t)
	apiVersions := sample(t, func(context.Context) (string, error) {
		version, err := r.Client().Discovery().ServerVersion()
		if err != nil {
			return "", err
		}
		return version.GitVersion, nil
	})

	got := r.apply(t, 0, noEtcdPatch, "--keep-edits")

	got.expect(t, "succeeded n1=upgraded")
	got.expectFinding(t, finding{Check: "restart-outage", Severity: "warning"})
	if !slices.ContainsFunc(got.Details.Nodes, func(node nodeResult) bool { return node.OutageSeconds > 0 }) {
		t.Errorf("no outage is reported: %+v", got.Details.Nodes)
	}
	if got, want := apiVersions(), []string{"v1.32.3", "v1.33.4", r.target}; !slices.Equal(got, want) {
		t.Errorf("the API server ran %v, want %v", got, want)
	}
	r.expectUpgraded(t, 1)
	t.Run("certificates", func(t *testing.T) { r.expectRenewed(t, 1, before) })
	t.Run("no write is lost", expectWritesKept)
	if now := podUID(); now != pod {
		t.Errorf("the only node was drained: its pod was %s and is %q", pod, now)
	}
	expectContains(t, "the scheduler", r.Shell(t, 1, "pgrep -a -x kube-scheduler"), patchedFlag)
	expectContains(t, "the controller manager", r.Shell(t, 1, "pgrep -a -x kube-controller"), editedFlag)
	expectContains(t, "the node's room for pods",
		r.Kubectl(t, "get", "node", "n1", "-o", "jsonpath={.status.capacity.pods}"), "77")
	expectContains(t, "the remembered patches", r.Shell(t, 1, "cat /etc/kubernetes/cpjoin/patches/*"), patchedFlag,
		editedFlag, "maxPods")
	addOns := r.Kubectl(t, "-n", "kube-system", "get", "deployments,daemonsets,configmaps", "-o", "name")
	expectLacks(t, "kube-system", addOns, "coredns")
	expectLacks(t, "kube-system", addOns, "kube-proxy")
	r.expectTidy(t)
	r.apply(t, 0, noEtcdPatch).expect(t, "unchanged n1=unchanged")
}

// binariesFlag lays those releases out as --binaries wants them.
func binariesFlag(t *testing.T, versions ...string) string {
	root := t.TempDir()
	for _, version := range versions {
		built, err := lab.Binaries(t.Context(), version)
		must(t, err)
		dir := filepath.Join(root, "v"+version, "linux", runtime.GOARCH)
		must(t, os.MkdirAll(dir, 0o755))
		for _, program := range []string{"kubeadm", "kubelet", "kubectl"} {
			must(t, os.Symlink(filepath.Join(built, program), filepath.Join(dir, program)))
		}
	}
	return "--binaries=" + root
}

// TestMatrixTo135 crosses to the kubelet that will not start with a flag that kubeadm wrote until then.
func TestMatrixTo135(t *testing.T) {
	const removedFlag = "--pod-infra-container-image"
	r := up(t, lab.Options{Version: "1.34.3", Workers: 1, Images: []string{"1.35.4"}})
	expectContains(t, "the worker's kubelet", r.Shell(t, 2, "pgrep -a -x kubelet"), removedFlag)
	expectBudgetHeld, expectWritesKept := r.workload(t), r.write(t)

	t.Run("no worker before the control plane", func(t *testing.T) {
		r.Plugin(t, r.command("apply", "--yes", "--nodes=n2")...).Exits(1).Says("n1")
		r.expectKubelet(t, 2, "v1.34.3")
	})
	harness.Step(t, "the control plane only", func(t *testing.T) {
		r.apply(t, 0, "--control-plane-only").expectOutcome(t, "succeeded")
		r.expectUpgraded(t, 1)
		r.expectKubelet(t, 2, "v1.34.3")
	})
	r.apply(t, 0, "--max-unavailable=50%").expect(t, "succeeded n1=unchanged n2=upgraded")
	r.expectFinished(t)
	for _, node := range r.Nodes() {
		expectLacks(t, "the kubelet's flags", r.Shell(t, node, "cat /var/lib/kubelet/kubeadm-flags.env"), removedFlag)
	}
	t.Run("the budget held", expectBudgetHeld)
	t.Run("no write is lost", expectWritesKept)
}

// TestMatrixTo137 crosses to etcd 3.7, by way of a patch release of 3.6.
func TestMatrixTo137(t *testing.T) {
	r := up(t, lab.Options{Version: "1.36.3", Images: []string{"1.37.2"}, EtcdImages: []string{"3.6.15"}})
	etcdVersions, expectWritesKept := sample(t, r.etcdVersion(t, 1)), r.write(t)

	r.apply(t, 0, "--etcd-patch-tag=3.6.15-0").expect(t, "succeeded n1=upgraded")

	if got := etcdVersions(); len(got) != 3 || got[1] != "3.6.15" || !strings.HasPrefix(got[2], "3.7.") {
		t.Errorf("etcd ran %v, want its first version, 3.6.15 and then 3.7", got)
	}
	r.expectFinished(t)
	t.Run("no write is lost", expectWritesKept)
}
