//go:build e2e && matrix && linux

package recovery

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/snapshot"
	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

const (
	killControlPlane = `kill -9 $(ss -Htlnp 'sport = 2380 or sport = 6443 or sport = 10257 or sport = 10259' |
  grep -oP 'pid=\K\d+')`
	apiManifest = "/etc/kubernetes/manifests/kube-apiserver.yaml"
	onNode      = "/root/etcd.db"
)

func TestMatrixRescueOnEtcd35(t *testing.T) { up(t, threeNodes("1.33.4")).rescueFromAll(t) }
func TestMatrixRescueOnEtcd36(t *testing.T) { up(t, threeNodes("1.34.3")).rescueFromAll(t) }

func (r rig) rescueFromAll(t *testing.T) {
	r.backUpAndRescue(t)
	harness.Step(t, "broken files", r.brokenFiles)
	harness.Step(t, "expired certificates", r.expiredCertificates)
	harness.Step(t, "a snapshot", r.fromSnapshot)
	harness.Step(t, "a new machine", r.onNewMachine)
}

// guardOn leaves a guard as a run does that dies: held, or armed with a timer that does not run.
func (r rig) guardOn(t *testing.T, node int, state, path string) {
	script, err := os.ReadFile("../../../pkg/guard/guard.sh")
	harness.Must(t, err)
	r.RunOn(t, node, "env", "SELF="+string(script), "sh", "-c", string(script), "-", "begin", "upgrade", "0",
		path).Exits(0)
	r.Write(t, node, "/var/lib/cpjoin/guards/upgrade/state", state+"\n")
}

func (r rig) brokenFiles(t *testing.T) {
	const misspell = "sed -i s/--allow-privileged/--alow-privileged/ " + apiManifest + "; " + killControlPlane
	t.Run("a bad flag, and no backup", func(t *testing.T) {
		r.Shell(t, 1, "cp "+apiManifest+" /root/good.yaml; "+misspell)
		r.Rescue(t, 1, "--yes").Exits(1).Says("keeps exiting", "unknown flag: --alow-privileged")
	})
	t.Run("a stray copy", func(t *testing.T) {
		r.Shell(t, 1, "cp "+apiManifest+" "+apiManifest+".bak; cp /root/good.yaml "+apiManifest)
		r.Rescue(t, 1, "--yes").Exits(0).Says(".bak defines kube-apiserver too", "is healthy")
		r.Shell(t, 1, "ls /var/lib/cpjoin-rescue/*"+apiManifest+".bak; test ! -e "+apiManifest+".bak")
	})
	t.Run("an armed guard", func(t *testing.T) {
		r.guardOn(t, 2, "armed", apiManifest)
		r.Shell(t, 2, misspell)
		r.Rescue(t, 2, "--yes").Exits(0).Says(`the guard "upgrade" armed`, "is healthy")
	})
	t.Run("a kubelet that will not start", func(t *testing.T) {
		const config = "/var/lib/kubelet/config.yaml"
		r.guardOn(t, 3, "held", config)
		r.Shell(t, 3, "echo 'maxPods: many' >>"+config+"; systemctl restart kubelet; sleep 1")
		r.Rescue(t, 3, "--yes").Exits(0).Says("failed to load kubelet config", "rescue restores that copy")
		r.Shell(t, 3, "systemctl is-active kubelet; rm -r /var/lib/cpjoin")
	})
	r.awaitHealth(t, "n1", "n2", "n3")
}

// carry takes a snapshot, and copies it to a machine.
func (r rig) carry(t *testing.T, node int, suffixes ...string) {
	path := filepath.Join(t.TempDir(), "etcd.db")
	r.Plugin(t, "etcd", "snapshot", path, "--with-pki").Exits(0)
	for _, suffix := range suffixes {
		harness.Must(t, r.Node(node).CopyIn(t.Context(), path+suffix, onNode+suffix))
	}
}

// The snapshot comes without its record, as an earlier release saved it.
func (r rig) fromSnapshot(t *testing.T) {
	expectWatched := r.watchConfigMaps(t)
	r.carry(t, 2, "")
	r.Kubectl(t, "delete", "configmap", "before")
	r.Kubectl(t, "create", "configmap", "after")
	expectWatched("after")
	r.Shell(t, 2, "head -c 100000 "+onNode+" >/root/cut.db")
	r.Rescue(t, 2, "--snapshot=/root/cut.db", "--yes").Exits(1).Says("is damaged")
	r.Rescue(t, 2, "--snapshot="+onNode, "--yes").Exits(1).Says("etcd member n1 answers", "etcd member n3 answers")
	r.Rescue(t, 1, "--stop", "--yes").Exits(0)
	r.Rescue(t, 1, "--yes").Exits(0).Says("is restored", "is healthy")
	r.Rescue(t, 1, "--stop", "--yes").Exits(0)
	r.KillRescue(t, 3, "aside", "--stop", "--yes")
	r.Rescue(t, 3, "--stop", "--yes").Exits(0)
	r.KillRescue(t, 2, "start the kubelet", "--snapshot="+onNode, "--yes")
	r.rebuild(t, r.Rescue(t, 2, "--snapshot="+onNode, "--yes").Exits(0).DoesNotSay("unpack"))
	r.awaitHealth(t, "n1", "n2", "n3")
	r.expectConfigMaps(t, "before")
	expectWatched("before")
}

func (r rig) onNewMachine(t *testing.T) {
	_, err := r.Boot(t.Context(), 4)
	harness.Must(t, err)
	r.InstallPlugin(t, 4)
	r.carry(t, 4, "", ".json", snapshot.PKISuffix)
	for node := 1; node <= 3; node++ {
		harness.Must(t, r.Node(node).PowerOff(t.Context()))
	}
	r.KillRescue(t, 4, "have kubeadm", "--snapshot="+onNode, "--yes")
	rescued := r.Rescue(t, 4, "--snapshot="+onNode, "--yes").Exits(0)
	r.awaitEndpoint(t)
	r.expectConfigMaps(t, "before")
	for _, worker := range []int{5, 6} {
		_, err := r.JoinWorker(t.Context(), worker)
		harness.Must(t, err)
	}
	r.rebuild(t, rescued, "n5", "n6")
	r.awaitHealth(t, "n4", "n5", "n6")
}

func TestMatrixBackUpAnExternalEtcd(t *testing.T) {
	r := up(t, lab.Options{ExternalEtcd: true})
	r.carry(t, 1, "")
	r.Plugin(t, "etcd", "defrag", "--yes").Exits(0).Says("IN USE")
	r.Rescue(t, 1, "--snapshot="+onNode, "--yes").Exits(1).Says("etcd is external")
	r.Rescue(t, 1).Exits(0).Says("nothing to repair")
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
	harness.Must(t, r.Node(1).CopyIn(t.Context(), r.change(t, upgrade...), onNode))
	r.Kubectl(t, "create", "configmap", "after")

	r.Rescue(t, 1, "--snapshot="+onNode, "--yes").Exits(0)
	r.awaitEndpoint(t)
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

// change runs a changing command, and returns the path of the snapshot that it took.
func (r rig) change(t *testing.T, args ...string) string {
	t.Helper()
	var result struct{ Details struct{ Snapshot string } }
	r.Plugin(t, append(args, "--yes", "-o", "json")...).Exits(0).Decode(&result)
	return result.Details.Snapshot
}
