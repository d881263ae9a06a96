//go:build e2e && linux

package upgrade

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/test/lab"
)

// TestUpgrade takes three control-plane nodes and a worker from 1.33 to 1.34, while they are in use.
func TestUpgrade(t *testing.T) {
	r := up(t, lab.Options{
		Version: "1.33.4", ControlPlanes: 3, Workers: 1, CoreDNS: true, Images: []string{nextVersion},
		EtcdImages: []string{"3.5.32"},
	})
	r.customize(t)
	t.Run("looking changes nothing", r.testLooking)
	t.Run("findings", r.testFindings)
	r.awaitNoPods(t, "app in (loner, hoarder, pinned)")
	if !r.testApply(t) {
		return
	}
	t.Run("a second run changes nothing", r.testSecondRun)
	t.Run("a changed configuration restarts only what differs", r.testChangedConfiguration)
}

// customize does to the cluster what its admin might have done over the years.
func (r rig) customize(t *testing.T) {
	corefile := r.configMap(t, "coredns", "Corefile")
	expectContains(t, "kubeadm's Corefile", corefile, "cache 30")
	r.Kubectl(t, "-n", "kube-system", "patch", "configmap", "coredns", "--type=merge", "-p",
		fmt.Sprintf(`{"data": {"Corefile": %q}}`, strings.Replace(corefile, "cache 30", "cache 17", 1)))
	r.Kubectl(t, "cordon", "n2")
	// Before 1.33, every kubelet was pointed at the load balancer.
	r.Shell(t, 3, "sed -i 's#server: .*#server: https://"+r.LoadBalancer()+`#' /etc/kubernetes/kubelet.conf
		systemctl restart kubelet
		curl -sf --retry 60 --retry-delay 1 --retry-all-errors 127.0.0.1:10248/healthz`)
}

// testApply reports whether the command succeeded, whatever else is found wrong afterwards.
func (r rig) testApply(t *testing.T) (succeeded bool) {
	t.Run("apply", func(t *testing.T) {
		before, etcdVersions := map[int]certificates{}, map[int]func() []string{}
		for _, node := range r.controlPlane() {
			before[node], etcdVersions[node] = r.certificates(t, node), sample(t, r.etcdVersion(t, node))
		}
		hookLog := filepath.Join(t.TempDir(), "hooks")
		expectBudgetHeld, expectWritesKept, expectNoFailure := r.workload(t), r.write(t), r.probe(t)

		got := r.apply(t, 0, etcdPatchTag, "--discard-edits",
			"--before-node", hook("before", "{.status.nodeInfo.kubeletVersion}", hookLog),
			"--after-node", hook("after", "{.status.nodeInfo.kubeletVersion},cordoned={.spec.unschedulable}", hookLog))
		succeeded = true

		got.expect(t, "succeeded n1=upgraded n2=upgraded n3=upgraded n4=upgraded")
		got.expectSnapshot(t)
		r.expectUpgraded(t, r.Nodes()...)
		t.Run("nothing is left but the admin's cordon", func(t *testing.T) { r.expectTidy(t, "n2") })
		t.Run("kubeadm agrees", r.expectKubeadmAgrees)
		t.Run("hooks", func(t *testing.T) { r.expectHooks(t, hookLog) })
		t.Run("certificates", func(t *testing.T) {
			for node, old := range before {
				r.expectRenewed(t, node, old)
			}
		})
		t.Run("etcd took the patch step", func(t *testing.T) {
			for node, stop := range etcdVersions {
				if got, want := stop(), []string{"3.5.21", "3.5.32", "3.6.5"}; !slices.Equal(got, want) {
					t.Errorf("n%d's member ran %v, want %v", node, got, want)
				}
			}
		})
		t.Run("the hand edits are discarded", func(t *testing.T) {
			expectLacks(t, "n3's scheduler", r.Shell(t, 3, "pgrep -a -x kube-scheduler"), "--v=2")
			expectLacks(t, "n4's kubelet config", r.Shell(t, 4, "cat "+kubeletConfig), "maxPods: 77")
		})
		t.Run("add-ons", r.expectAddOns)
		t.Run("the budget held", expectBudgetHeld)
		t.Run("no write is lost", expectWritesKept)
		t.Run("no request failed", expectNoFailure)
	})
	return succeeded
}

// hook logs what it is told, and what the API says of the node at that moment.
func hook(name, jsonPath, log string) string {
	return fmt.Sprintf(
		`echo "%s $CPJOIN_NODE $CPJOIN_ROLE $CPJOIN_VERSION $(kubectl get node "$CPJOIN_NODE" -o 'jsonpath=%s')" >>'%s'`, name, jsonPath, log)
}

func (r rig) expectHooks(t *testing.T, log string) {
	logged, err := os.ReadFile(log)
	must(t, err)
	for _, node := range r.Nodes() {
		role := "control-plane"
		if node > r.ControlPlanes() {
			role = "worker"
		}
		// With nothing between them, the two lines also show that nodes were taken one at a time.
		told := r.Node(node).Name + " " + role + " " + r.target
		pair := fmt.Sprintf("before %[1]s v%[2]s\nafter %[1]s %[3]s,cordoned=true\n", told, r.Version(), r.target)
		expectContains(t, "the hooks' log", string(logged), pair)
		if role == "worker" && !strings.HasSuffix(string(logged), pair) {
			t.Errorf("the worker did not come last:\n%s", logged)
		}
	}
}

func (r rig) expectAddOns(t *testing.T) {
	expectContains(t, "the Corefile", r.configMap(t, "coredns", "Corefile"), "cache 17")
	for object, image := range map[string]string{
		"deployment/coredns": "coredns/coredns:v1.12.1", "daemonset/kube-proxy": "kube-proxy:" + r.target,
	} {
		r.expectAddOnImage(t, object, image)
		r.Kubectl(t, "-n", "kube-system", "rollout", "status", "--timeout=3m", object)
	}
	answer := r.Shell(t, 4, `unshare --mount sh -ec '
		mount -t tmpfs tmpfs /mnt
		printf "nameserver 10.96.0.10\noptions timeout:2 attempts:5\n" >/mnt/resolv.conf
		mount --bind /mnt/resolv.conf /etc/resolv.conf
		getent hosts kubernetes.default.svc.cluster.local'`)
	expectContains(t, "CoreDNS's answer", answer, "10.96.0.1 ")
}

func (r rig) testSecondRun(t *testing.T) {
	before := r.everything(t)
	r.apply(t, 0, etcdPatchTag).expect(t, "unchanged n1=unchanged n2=unchanged n3=unchanged n4=unchanged")
	if diffs := r.upgrade(t, 0, "diff").Details.Diffs; len(diffs) > 0 {
		t.Errorf("there are still differences: %v", diffs)
	}
	before.expectSame(t, r.everything(t))
	r.expectTidy(t, "n2")
}

func (r rig) testChangedConfiguration(t *testing.T) {
	before, expectNoFailure := r.processes(t), r.probe(t)
	r.apply(t, 0, r.configWithArgument(t, "scheduler", "profiling", "false")).expect(t,
		"succeeded n1=upgraded n2=upgraded n3=upgraded n4=unchanged")
	expectNoFailure(t)
	after := r.processes(t)
	for _, node := range r.controlPlane() {
		expectContains(t, r.Node(node).Name+"'s scheduler", r.Shell(t, node, "pgrep -a -x kube-scheduler"),
			"--profiling=false")
		delete(before, r.Node(node).Name+" kube-scheduler")
		delete(after, r.Node(node).Name+" kube-scheduler")
	}
	before.expectSame(t, after)
	expectContains(t, "kubeadm-config", r.clusterConfiguration(t), "name: profiling")
	expectContains(t, "the Corefile", r.configMap(t, "coredns", "Corefile"), "cache 17")
	r.expectKubeadmAgrees(t)
	r.expectTidy(t, "n2")
}
