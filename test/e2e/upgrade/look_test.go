//go:build e2e && linux

package upgrade

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

const etcdPatchTag = "--etcd-patch-tag=3.5.32-0"

// testLooking runs everything that promises to change nothing.
func (r rig) testLooking(t *testing.T) {
	before := r.everything(t)
	t.Run("plan", r.testPlan)
	t.Run("diff", r.testDiff)
	t.Run("dry run", func(t *testing.T) {
		r.upgrade(t, 0, "apply", "--dry-run", etcdPatchTag).expectOutcome(t, "planned")
	})
	before.expectSame(t, r.everything(t))
	r.expectTidy(t, "n2")
}

func (r rig) testPlan(t *testing.T) {
	plan, from := r.upgrade(t, 0, "plan", etcdPatchTag), "v"+r.Version()
	plan.expect(t, "planned n1=planned n2=planned n3=planned n4=planned")
	plan.expectFinding(t, finding{Check: "etcd-version", Severity: "warning"}, "3.5.32")
	if plan.Kind != "UpgradePlan" || plan.Details.From != from || plan.Details.To != r.target {
		t.Errorf("the plan is a %s from %s to %s", plan.Kind, plan.Details.From, plan.Details.To)
	}
	for _, node := range plan.Details.Nodes {
		want := nodeResult{Name: node.Name, Status: node.Status, Role: "worker", Kubelet: from, Kubeadm: from}
		if node.Name != "n4" {
			expectContains(t, node.Name+"'s etcd", node.Etcd, "3.5.21")
			want.Role, want.APIServer, want.Etcd = "control-plane", from, node.Etcd
		}
		if node != want {
			t.Errorf("the plan shows %+v, want %+v", node, want)
		}
	}
	expectContains(t, "the steps", fmt.Sprint(plan.Steps), "drain it", "restart the control plane", "kubeadm upgrade apply")
}

func (r rig) testDiff(t *testing.T) {
	got := r.upgrade(t, 1, "diff")
	if got.Kind != "UpgradeDiff" {
		t.Errorf("the kind is %q", got.Kind)
	}
	tags := map[string]string{
		"kube-apiserver": r.target, "kube-controller-manager": r.target, "kube-scheduler": r.target, "etcd": "3.6.5-0",
	}
	for _, node := range r.controlPlane() {
		for component, tag := range tags {
			added := "\n+    image: " + registryPrefix + component + ":" + tag
			if !slices.ContainsFunc(got.Details.Diffs, func(file fileDiff) bool {
				return file.Node == r.Node(node).Name && file.Path == manifests+component+".yaml" &&
					strings.Contains(file.Diff, added)
			}) {
				t.Errorf("no diff of n%d's %s.yaml adds %q", node, component, added)
			}
		}
	}
	first := r.Plugin(unlogged{t}, r.command("diff")...).Exits(1).Says(
		"+    image: " + registryPrefix + "kube-apiserver:" + r.target)
	if second := r.Plugin(unlogged{t}, r.command("diff")...).Exits(1); second.Stdout != first.Stdout {
		t.Errorf("the diff was:\n%s\nand then:\n%s", first.Stdout, second.Stdout)
	}
}

// unlogged keeps hundreds of lines of diff out of the log.
type unlogged struct{ testing.TB }

func (unlogged) Logf(string, ...any) {}

// provokeFindings makes pods that block drains, until the test ends, and hand edits,
// which stay for the upgrade to discard.
func (r rig) provokeFindings(t *testing.T) {
	r.addFlagByHand(t, 3, "kube-scheduler", "--v=2")
	r.Shell(t, 4, "echo 'maxPods: 77' >>"+kubeletConfig)
	r.Apply(t, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: loner, labels: {app: loner}},
		spec: {nodeName: n4, terminationGracePeriodSeconds: 1, containers: [{name: main, image: %q}]}}`,
		r.PauseImage()))
	r.Apply(t, budget("never-evict", "pinned", "maxUnavailable: 0"))
	r.deploy(t, "hoarder", 1, "nodeSelector: {kubernetes.io/hostname: n4}, volumes: [{name: scratch, emptyDir: {}}]")
	r.deploy(t, "pinned", 1, "nodeSelector: {kubernetes.io/hostname: n1}")
	r.awaitFlag(t, 3, "kube-scheduler", "--v=2")
}

func (r rig) testFindings(t *testing.T) {
	r.provokeFindings(t)
	plan := r.upgrade(t, 1, "plan", etcdPatchTag, patchesWithFlag(t, "kube-controller-manager", "--no-such-flag=1"))
	plan.expectOutcome(t, "blocked")
	plan.expectFinding(t, finding{Node: "n4"}, "loner")
	plan.expectFinding(t, finding{Node: "n4"}, "hoarder-", "emptyDir")
	plan.expectFinding(t, finding{Node: "n1"}, "pinned-", "never-evict")
	plan.expectFinding(t, finding{Severity: "blocking"}, "kube-controller-manager", "no-such-flag")
	plan.expectFinding(t, finding{Check: "hand-edits", Severity: "blocking", Node: "n3"}, "--v=2", "--keep-edits")
	plan.expectFinding(t, finding{Check: "hand-edits", Severity: "blocking", Node: "n4"}, "maxPods")
	r.expectTidy(t, "n2")
}
