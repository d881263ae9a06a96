//go:build e2e && matrix && linux

package recovery

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

const restartSection = "Restart a node's control plane"

// Each part leaves a healthy cluster for the next: n1 and n2, with the worker n3.
func TestMatrixRecovery(t *testing.T) {
	r := up(t, lab.Options{Workers: 2})
	var snapshot string
	_ = t.Run("lost quorum", func(t *testing.T) { snapshot = r.testLostQuorum(t) }) &&
		t.Run("a node was demoted since", func(t *testing.T) { r.testDemotedSince(t, snapshot) }) &&
		t.Run("broken manifests", r.testBrokenManifests) &&
		t.Run("expired certificates", r.testExpiredCertificates) &&
		t.Run("one member survives", r.testSurvivor) &&
		t.Run("a run is cut short", r.testCutShort)
}

func (r rig) testDemotedSince(t *testing.T, snapshot string) {
	// The balancer may still send a request to n3.
	harness.Eventually(t, func() error {
		_, err := r.tryKubectl(t, "delete", "configmap", "before", "--ignore-not-found")
		return err
	})
	r.restoreSnapshot(t, snapshot, "restore-2", 1, 2)
	r.follow(t, "Nodes demoted since the snapshot", onWorkstation, "NODES=n3")
	r.awaitHealth(t, "n1", "n2")
	r.expectConfigMaps(t, "before")
}

func (r rig) testBrokenManifests(t *testing.T) {
	const section, manifest = "The API server is down", "/etc/kubernetes/manifests/kube-apiserver.yaml"
	if seen := r.look(t, section, 1); !strings.HasSuffix(seen, "\nok") {
		t.Errorf("a healthy API server does not show as ok:\n%s", seen)
	}
	for _, node := range []int{1, 2} {
		r.Shell(t, node, "sed -i 's/--allow-privileged/--alow-privileged/' "+manifest)
	}
	// The old API servers would take half a minute to stop.
	r.follow(t, restartSection, places{"On the node": {1, 2}})
	for _, node := range []int{1, 2} {
		r.awaitSymptom(t, node, "unknown flag: --alow-privileged")
	}
	r.expectNoWrites(t)

	for _, node := range []int{1, 2} {
		r.Shell(t, node, "sed -i 's/--alow-privileged/--allow-privileged/' "+manifest)
	}
	r.follow(t, restartSection, places{"On the node": {1, 2}})
	r.awaitHealth(t, "n1", "n2")
}

func (r rig) awaitSymptom(t *testing.T, node int, symptom string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if seen := r.look(t, "The API server is down", node); !strings.Contains(seen, symptom) {
			return fmt.Errorf("%q is not in:\n%s", symptom, seen)
		}
		return nil
	})
}

func (r rig) testSurvivor(t *testing.T) {
	r.Kubectl(t, "create", "configmap", "in-no-snapshot")
	harness.Must(t, r.Node(2).PowerOff(t.Context()))
	r.expectNoWrites(t)

	r.restore(t, []int{1}, []int{1, 3}, "SNAPSHOT=/var/lib/etcd/member/snap/db", "FROM_MEMBER=true",
		"RESTORE=restore-3")
	r.Kubectl(t, "wait", "node/n2", "--for=condition=Ready=Unknown", "--timeout=4m")
	r.follow(t, "Machines that are gone", onWorkstation, "NODES=n2")
	r.expectConfigMaps(t, "before in-no-snapshot")
	r.awaitHealth(t, "n1")
}

func (r rig) testCutShort(t *testing.T) {
	r.Start(t, "node", "n3", "--yes").SignalAfter("copy the shared keys", syscall.SIGKILL).Wait()
	harness.ExpectContains(t, r.look(t, "A run was cut short", 3), "state:armed", "path:/etc/kubernetes/pki/ca.key")
	rig{r.OtherWorkstation(t)}.change(t, "node", "n3", "--take-over")
	r.ExpectVoters(t, 1, "n1", "n3")
}

// The snapshot is etcd 3.5's, and the node runs 3.6.
func TestMatrixRestoreAfterUpgrade(t *testing.T) {
	const next = "1.34.3"
	r := up(t, lab.Options{Images: []string{next}})
	upgrade := []string{"upgrade", "apply", "v" + next, "--mirror=" + r.Mirror(t, next), "--ignore-checks=etcd-version"}
	versions := func() string {
		return r.Kubectl(t, "-n", "kube-system", "get", "configmap/kubeadm-config", "daemonset/kube-proxy",
			"-o", "jsonpath={..ClusterConfiguration} {..image}")
	}
	r.Kubectl(t, "create", "configmap", "before")
	snapshot := r.change(t, upgrade...)
	r.Kubectl(t, "create", "configmap", "after")

	r.restoreSnapshot(t, snapshot, "restore-1", 1)
	r.expectConfigMaps(t, "before")
	harness.ExpectContains(t, versions(), "kubernetesVersion: v"+r.Version(), "kube-proxy:v"+r.Version())
	// The mirror pods are the snapshot's until the kubelet has replaced them.
	harness.Eventually(t, func() error {
		pods, err := r.tryKubectl(t, "-n", "kube-system", "get", "pods", "-l", "tier=control-plane", "-o",
			`jsonpath={range .items[*]}{.spec.containers[0].image}={.status.containerStatuses[0].ready} {end}`)
		if err == nil && (strings.Count(pods, next+"=true") != 3 || strings.Count(pods, "=true") != 4) {
			return fmt.Errorf("the control plane is %s", pods)
		}
		return err
	})
	r.change(t, upgrade...)
	harness.ExpectContains(t, versions(), "kubernetesVersion: v"+next, "kube-proxy:v"+next)
	r.awaitHealth(t, "n1")
}
