//go:build e2e && matrix && linux

package upgrade

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

// TestMatrixFailures stops an upgrade of three control-plane nodes in four ways, and then finishes it.
func TestMatrixFailures(t *testing.T) {
	r := up(t, lab.Options{ControlPlanes: 3, Images: []string{nextVersion}})
	expectWritesKept := r.write(t)
	t.Run("a failing hook", r.testFailingHook)
	t.Run("a blocked drain", r.testBlockedDrain)
	r.awaitNoPods(t, "app=stuck")
	t.Run("a rollback", func(t *testing.T) {
		defer r.probe(t)(t)
		r.testRollback(t)
	})
	t.Run("kill -9", r.testKilled)
	t.Run("no write is lost", expectWritesKept)
}

// TestMatrixRollbackOfOneNode cannot take etcd back, since a lone member moves the cluster to its minor as it starts.
func TestMatrixRollbackOfOneNode(t *testing.T) {
	r := up(t, lab.Options{Images: []string{nextVersion}})
	expectWritesKept := r.write(t)
	t.Run("the old API server runs on the new etcd", func(t *testing.T) {
		r.testRollback(t)
		if got, err := r.etcdVersion(t, 1)(t.Context()); got != "3.6.5" {
			t.Errorf("etcd runs %q (%v), want 3.6.5", got, err)
		}
		r.Kubectl(t, "get", "configmap", "write-1")
	})
	t.Run("and is then upgraded", func(t *testing.T) {
		r.apply(t, 0, noEtcdPatch).expect(t, "succeeded n1=upgraded")
		r.expectFinished(t)
	})
	t.Run("no write is lost", expectWritesKept)
}

func (r rig) testFailingHook(t *testing.T) {
	before := r.everything(t)
	got := r.apply(t, 1, noEtcdPatch, "--before-node", "echo the gate is $((6 * 7)) >&2; exit 3")
	got.expectOutcome(t, "failed")
	got.run.Says("the gate is 42")
	before.expectSame(t, r.everything(t))
	r.expectTidy(t)
}

// testBlockedDrain has the hook make the budget, so that the checks cannot see it coming.
func (r rig) testBlockedDrain(t *testing.T) {
	r.deploy(t, "stuck", r.ControlPlanes(),
		`affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
		[{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: stuck}}}]}}`)
	pods, err := r.availablePods(t.Context(), "stuck")
	must(t, err)
	file := filepath.Join(
		harness.Dir(t, map[string]string{"budget.yaml": "---\n" + budget("never-evict", "stuck", "maxUnavailable: 0")}),
		"budget.yaml")
	t.Cleanup(func() { r.Kubectl(t, "delete", "--ignore-not-found", "-f", file) })
	before := r.everything(t)

	got := r.apply(t, 1, noEtcdPatch, "--drain-timeout=5s",
		"--before-node", "kubectl --kubeconfig '"+r.Kubeconfig()+"' apply -f '"+file+"'")

	got.expectOutcome(t, "failed")
	if !strings.Contains(got.Error, "never-evict") ||
		!slices.ContainsFunc(pods, func(pod string) bool { return strings.Contains(got.Error, pod) }) {
		t.Errorf("the error does not name both the budget and one of %v: %s", pods, got.Error)
	}
	if now, err := r.availablePods(t.Context(), "stuck"); !slices.Equal(now, pods) {
		t.Errorf("the pods were %v, and are %v (%v)", pods, now, err)
	}
	before.expectSame(t, r.everything(t))
	r.expectTidy(t)
}

// testRollback gives the new API server a flag that it knows, and that kills it.
func (r rig) testRollback(t *testing.T) {
	files := func() state {
		found := r.collect(t, "sha256sum "+manifests+"kube-*.yaml /var/lib/kubelet/*.yaml /var/lib/kubelet/*.env")
		found["kubeadm-config"] = r.clusterConfiguration(t)
		return found
	}
	before := files()

	got := r.apply(t, 1, noEtcdPatch, r.configWithArgument(t, "apiServer", "max-requests-inflight", "-1"))

	got.expectOutcome(t, "failed")
	rolledBack := slices.DeleteFunc(slices.Clone(got.Details.Nodes), func(node nodeResult) bool {
		return node.Status != "rolled-back"
	})
	if len(rolledBack) != 1 {
		t.Errorf("want one node rolled back: %+v", got.Details.Nodes)
	} else {
		expectContains(t, "the error", got.Error, "last log lines of kube-apiserver-"+rolledBack[0].Name,
			"max-requests-inflight")
	}
	before.expectSame(t, files())
	for _, node := range r.controlPlane() {
		r.expectControlPlane(t, node, "v"+r.Version())
		// The Node shows the old kubelet again only at its next status update.
		r.Kubectl(t, "wait", "--timeout=1m", "node/"+r.Node(node).Name,
			"--for=jsonpath={.status.nodeInfo.kubeletVersion}=v"+r.Version())
		r.expectKubelet(t, node, "v"+r.Version())
	}
	r.expectTidy(t)
}

// testKilled leaves a node alone in its window, for as long as another workstation has to wait for the lock.
func (r rig) testKilled(t *testing.T) {
	defer r.probe(t)(t)
	command := r.command("apply", "--yes", noEtcdPatch)
	r.Start(t, command...).SignalAfter(": restart ", syscall.SIGKILL).Wait()
	r.awaitExpiredLock(t)

	for _, node := range r.controlPlane() {
		version := r.Shell(t, node, "kubelet --version | cut -d ' ' -f 2")
		t.Logf("left alone, n%d ended on %s", node, version)
		r.expectKubelet(t, node, version)
		r.expectControlPlane(t, node, version)
	}
	r.OtherWorkstation(t).Plugin(t, command...).Exits(0)
	r.expectFinished(t)
}

func (r rig) awaitExpiredLock(t *testing.T) {
	harness.Eventually(t, func() error {
		lease, err := r.Client().CoordinationV1().Leases(metav1.NamespaceSystem).Get(t.Context(), "cpjoin",
			metav1.GetOptions{})
		if err != nil {
			return err
		}
		// The plugin goes by the API server's Date header, which is in whole seconds.
		expiry := lease.Spec.RenewTime.Add(time.Duration(*lease.Spec.LeaseDurationSeconds+2) * time.Second)
		if time.Now().Before(expiry) {
			return fmt.Errorf("the lock is held until %s", expiry)
		}
		return nil
	})
}
