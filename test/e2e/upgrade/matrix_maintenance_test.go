//go:build e2e && matrix && linux

package upgrade

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

// TestMatrixMaintenance goes on from TestConfiguration with what takes a second patch release, or many more restarts.
func TestMatrixMaintenance(t *testing.T) {
	r := upForConfiguration(t, lab.Options{Version: "1.34.3", Images: []string{"1.34.2"}})
	harness.Step(t, "what is viewed applies with no change", r.viewThenApply)
	harness.Step(t, "audit logging and encryption", r.auditAndEncrypt)
	harness.Step(t, "a new key, by a run that is killed", r.rotateKey)
	harness.Step(t, "a name, and settings of the kubelet and kube-proxy", r.namesAndSettings)
	harness.Step(t, "a bad configuration", r.badConfiguration)
	harness.Step(t, "reboots", r.rebootAll)
	harness.Step(t, "an earlier patch release, and names for etcd", r.goBack)
	harness.Step(t, "a later join carries the files", func(t *testing.T) {
		r.Plugin(t, "remove", "n3", "--yes").Exits(0)
		r.Shell(t, 3, "test ! -e /etc/kubernetes/cpjoin/retired-keys; rm -rf "+configDir)
		r.Plugin(t, "node", "n3", "--yes").Exits(0)
		expectContains(t, "n3's files", r.Shell(t, 3, "stat -c '%a %n' "+configDir+"/*"), "600 "+encryptionPath)
	})
	harness.Step(t, "encryption off", func(t *testing.T) {
		r.unnoticed(t, func() {
			r.Plugin(t, "config", "apply", "--yes", r.edited(t,
				"  - {name: encryption-provider-config, value: "+encryptionPath+"}\n", "")).Exits(0)
		})
		r.expectStoredWith(t, "k8s\x00")
	})
	harness.Step(t, "kubeadm and cpjoin see no difference", r.expectNoDrift)
	harness.Step(t, "the history", r.history)
}

func (r rig) rotateKey(t *testing.T) {
	r.Plugin(t, "config", "apply", "--yes", keyFile(t, "one", "second key", "")).Exits(1).Says("a new name")
	args := []string{"config", "apply", keyFile(t, "two", "second key", ""), "--yes"}
	r.unnoticed(t, func() {
		r.Start(t, args...).SignalAfter("n1: keep that", syscall.SIGKILL).Wait()
		r.Plugin(t, "status").Says("kubectl cpjoin config apply --file ", encryptionPath)
		expectLacks(t, "kube-system", r.Kubectl(t, "-n", "kube-system", "get", "configmaps,pods,leases", "-o", "yaml"),
			secretOf("second key"))
		r.Plugin(t, args...).Exits(0)
	})
	r.expectStoredWith(t, "k8s:enc:aescbc:v1:two:")
	for _, node := range r.controlPlane() {
		// Older snapshots need the first key.
		r.Shell(t, node, fmt.Sprintf(
			"test ! -e /etc/kubernetes/cpjoin/encryption; grep -qF %s /etc/kubernetes/cpjoin/retired-keys/*",
			secretOf("first key")))
		expectLacks(t, "the configuration", r.Shell(t, node, "cat "+encryptionPath), secretOf("first key"))
	}
}

func (r rig) namesAndSettings(t *testing.T) {
	const name = "api.example.test"
	stored := strings.Replace(r.clusterConfiguration(t), "apiServer:\n", "apiServer:\n  certSANs: ["+name+"]\n", 1)
	r.Kubectl(t, "-n", "kube-system", "patch", "configmap", "kubeadm-config", "--type=merge", "-p",
		fmt.Sprintf(`{"data": {"ClusterConfiguration": %q}}`, stored))
	r.Plugin(t, "certs", "check").Exits(1).Says("does not serve " + name)
	before := r.processes(t)
	r.unnoticed(t, func() { r.Plugin(t, "config", "apply", "--yes").Exits(0) })
	before.expectSame(t, r.processes(t))
	for _, node := range r.controlPlane() {
		for _, served := range []string{name, "kubernetes.default", r.Node(node).Address.String()} {
			r.Kubectl(t, "--server=https://"+r.address(node, 6443), "--tls-server-name="+served, "get", "--raw",
				"/readyz")
		}
	}

	editor := harness.File(t, `#!/bin/sh
sed -i -e 's/^kind: KubeletConfiguration/&\nmaxPods: 77/' -e 's/^configSyncPeriod: .*/configSyncPeriod: 7m0s/' "$1"`)
	must(t, os.Chmod(editor, 0o700))
	t.Setenv("KUBE_EDITOR", editor)
	proxies := func() string {
		return r.Kubectl(t, "-n", "kube-system", "get", "pods", "-l", "k8s-app=kube-proxy", "-o", "name")
	}
	old := strings.Fields(proxies())
	r.unnoticed(t, func() { r.Plugin(t, "config", "edit", "--yes").Exits(0).Says("Changed: n1, n2, n3, n4") })
	for _, node := range r.Nodes() {
		expectContains(t, "the kubelet's settings",
			r.Kubectl(t, "get", "--raw", fmt.Sprintf("/api/v1/nodes/n%d/proxy/configz", node)), `"maxPods":77`)
	}
	expectContains(t, "kubelet-config", r.configMap(t, "kubelet-config", "kubelet"), "maxPods: 77")
	expectContains(t, "kube-proxy", r.configMap(t, "kube-proxy", "config.conf"), "configSyncPeriod: 7m0s")
	r.Kubectl(t, "-n", "kube-system", "rollout", "status", "daemonset/kube-proxy", "--timeout=3m")
	expectLacks(t, "kube-proxy's pods", proxies(), old[0])
}

// The flag parses, so only the API server's start shows that it is wrong.
func (r rig) badConfiguration(t *testing.T) {
	stored, manifests := r.clusterConfiguration(t), "sha256sum /etc/kubernetes/manifests/*"
	before := r.Shell(t, 1, manifests)
	r.unnoticed(t, func() {
		r.Plugin(t, "config", "apply", "--yes", r.edited(t, "maxPods: 77", "maxPods: 78", "  extraArgs:\n",
			"  extraArgs:\n  - {name: service-account-max-token-expiration, value: 1s}\n")).
			Exits(1).Says("Rolled back: n1")
	})
	if r.clusterConfiguration(t) != stored || r.Shell(t, 1, manifests) != before {
		t.Error("the stored configuration, or a manifest, has changed")
	}
	expectContains(t, "kubelet-config", r.configMap(t, "kubelet-config", "kubelet"), "maxPods: 77")
	r.ExpectNoLeftovers(t, 1)
}

func (r rig) history(t *testing.T) {
	var history struct {
		Runs []struct {
			User, Command, Outcome, Snapshot string
			Nodes                            []string
		}
	}
	r.Plugin(t, "history", "-o", "json").Exits(0).Decode(&history)
	var outcomes []string
	for _, run := range history.Runs {
		outcomes = append(outcomes, run.Outcome)
		if run.User != harness.Operator || len(run.Nodes) == 0 || !strings.Contains(run.Command, " --yes") {
			t.Errorf("got %+v", run)
		}
	}
	expectContains(t, "the outcomes", strings.Join(outcomes, " "),
		"succeeded succeeded interrupted succeeded succeeded succeeded failed")
	if _, err := os.Stat(history.Runs[2].Snapshot); err != nil {
		t.Errorf("the killed run's snapshot: %v", err)
	}
	r.Plugin(t, "history").Exits(0).Says(harness.Operator, "reboot --after-node")
}

func (r rig) goBack(t *testing.T) {
	source := "--mirror=" + r.Mirror(t, "1.34.2")
	r.Plugin(t, "upgrade", "apply", "v1.33.4", source, "--yes").Exits(1).Says("an earlier minor")
	etcd := r.Shell(t, 1, "grep image: /etc/kubernetes/manifests/etcd.yaml")
	config := strings.NewReplacer("v1.34.3", "v1.34.2", "  local:\n",
		"  local:\n    serverCertSANs: [etcd.example.test]\n    peerCertSANs: [peer.example.test]\n").Replace(
		r.clusterConfiguration(t))
	r.unnoticed(t, func() {
		r.Plugin(t, "upgrade", "apply", "v1.34.2", source, configFlag(t, config), "--yes",
			"--run", harness.File(t, `echo "before $CPJOIN_VERSION: $(kubelet --version)"`)).Exits(0).Says(
			"goes back from v1.34.3 to v1.34.2", "n4 | before v1.34.2: Kubernetes v1.34.3")
	})
	expectLacks(t, "the cluster", r.clusterConfiguration(t)+r.Kubectl(t, "get", "nodes")+
		r.Kubectl(t, "-n", "kube-system", "get", "daemonsets", "-o", "wide"), "v1.34.3")
	for _, node := range r.controlPlane() {
		r.Shell(t, node, "! grep -r v1.34.3 /etc/kubernetes/manifests")
	}
	expectContains(t, "etcd's manifest", r.Shell(t, 1, "cat /etc/kubernetes/manifests/etcd.yaml"), etcd)
	// It compares what each port serves with the stored names.
	expectContains(t, "the stored configuration", r.clusterConfiguration(t), "etcd.example.test", "peer.example.test")
	r.Plugin(t, "certs", "check").Exits(0)
}
