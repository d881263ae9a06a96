//go:build e2e && linux

package upgrade

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

const (
	configDir      = "/etc/kubernetes/config"
	encryptionPath = configDir + "/encryption.yaml"
	oldPlainText   = "written-long-ago"
)

// lastMaintenance, if set, is a last part of TestConfigurationAndMaintenance, which then runs on these options.
var (
	lastMaintenance    func(*testing.T, rig)
	maintenanceOptions = lab.Options{ControlPlanes: 3, Workers: 1}
)

func TestConfigurationAndMaintenance(t *testing.T) {
	options := maintenanceOptions
	// The clients' handshakes share two cores with the cluster.
	options.ClusterConfiguration = "encryptionAlgorithm: ECDSA-P256"
	r := rig{Rig: harness.Up(t, options), stacked: true}
	r.DiagnoseOnFailure(t)
	r.Kubectl(t, "create", "secret", "generic", "busy")
	r.Kubectl(t, "create", "secret", "generic", "old", "--from-literal=key="+oldPlainText)

	step(t, "what is viewed applies with no change", r.viewThenApply)
	step(t, "bad input stops nothing", r.badInput)
	step(t, "audit logging and encryption", r.auditAndEncrypt)
	step(t, "a new key, by a run that is killed", r.rotateKey)
	step(t, "a name, and settings of the kubelet and kube-proxy", r.namesAndSettings)
	step(t, "a bad configuration", r.badConfiguration)
	step(t, "reboots", r.rebootAll)
	if lastMaintenance != nil {
		step(t, "the matrix's part", func(t *testing.T) { lastMaintenance(t, r) })
	}
	step(t, "kubeadm and cpjoin see no difference", func(t *testing.T) {
		for _, node := range r.controlPlane() {
			diff := r.Shell(t, node, `kubeadm upgrade diff "$(kubeadm version -o short)" 2>/dev/null`)
			if regexp.MustCompile(`(?m)^[-+] `).MatchString(diff) {
				t.Errorf("kubeadm on n%d would change:\n%s", node, diff)
			}
		}
		r.Plugin(t, "config", "diff").Exits(0)
		r.ExpectNoLeftovers(t, r.Nodes()...)
	})
	step(t, "the history", r.history)
}

// edited returns the flag -f for the stored configuration, with each text replaced by the one after it.
func (r rig) edited(t *testing.T, replacements ...string) string {
	t.Helper()
	text := strings.Join([]string{
		r.clusterConfiguration(t), r.configMap(t, "kubelet-config", "kubelet"),
		r.configMap(t, "kube-proxy", "config.conf"),
	}, "\n---\n")
	for pair := range slices.Chunk(replacements, 2) {
		expectContains(t, "the configuration", text, pair[0])
		text = strings.Replace(text, pair[0], pair[1], 1)
	}
	return "--filename=" + localFile(t, text)
}

func localFile(t *testing.T, text string) string {
	return filepath.Join(harness.Dir(t, map[string]string{"file": text}), "file")
}

func secretOf(key string) string {
	return base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%32s", key))
}

func keyFile(t *testing.T, name, key, more string) string {
	return "--file=" + localFile(t, fmt.Sprintf(`apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources: [{resources: [secrets], providers: [{aescbc: {keys: [{name: %s, secret: %s}]}}%s]}]`,
		name, secretOf(key), more)) + ":" + encryptionPath
}

func (r rig) expectStoredWith(t *testing.T, head string) {
	t.Helper()
	stored, err := r.Etcd(t, 1).Get(t.Context(), "/registry/secrets/", clientv3.WithPrefix())
	must(t, err)
	for _, value := range stored.Kvs {
		if !bytes.HasPrefix(value.Value, []byte(head)) ||
			strings.HasPrefix(head, "k8s:enc") && bytes.Contains(value.Value, []byte(oldPlainText)) {
			t.Errorf("%s is stored as %.30q", value.Key, value.Value)
		}
	}
	if old := r.Kubectl(t, "get", "secret", "old", "-o",
		"go-template={{.data.key | base64decode}}"); len(stored.Kvs) < 2 ||
		old != oldPlainText {
		t.Errorf("etcd has %d Secrets, and the old one reads %q", len(stored.Kvs), old)
	}
}

func (r rig) viewThenApply(t *testing.T) {
	r.addFlagByHand(t, 2, "kube-scheduler", "--v=3")
	before := r.everything(t)
	view := r.Plugin(t, "config", "view").Exits(0).Says("kind: KubeProxyConfiguration", "kind: KubeletConfiguration",
		"# Hand edits to /etc/kubernetes/manifests/kube-scheduler.yaml on n2", `{name: v, value: "3"}`)
	r.Plugin(t, "config", "apply", "-f", localFile(t, view.Stdout), "--yes").Exits(0).Says("Unchanged: n1, n2, n3, n4")
	r.Plugin(t, "config", "diff").Exits(1).Says("--- n2:/etc/kubernetes/manifests/kube-scheduler.yaml", "-    - --v=3")
	before.expectSame(t, r.everything(t))
	r.Plugin(t, "config", "apply", "--discard-edits", "--yes").Exits(0).Says("Changed: n2\n")
}

func (r rig) badInput(t *testing.T) {
	before := r.everything(t)
	r.Plugin(t, "config", "apply", "--yes", r.edited(t, "dnsDomain: cluster.local", "dnsDomain: example.test",
		"kind: KubeletConfiguration", "kind: KubeletConfiguration\nmaxPod: 50")).Exits(1).Says(
		"changes networking.dnsDomain", `unknown field "maxPod"`)
	r.Plugin(t, "config", "apply", "--yes", r.edited(t, "apiServer: {}",
		"apiServer: {extraArgs: [{name: audit-policy-file, value: /etc/kubernetes/pki/policy.yaml}]}")).Exits(1).Says(
		"names /etc/kubernetes/pki/policy.yaml, which is missing")
	before.expectSame(t, r.everything(t))
}

func (r rig) auditAndEncrypt(t *testing.T) {
	args := []string{
		r.edited(t, "apiServer: {}", `apiServer:
  extraArgs:
  - {name: audit-policy-file, value: `+configDir+`/audit.yaml}
  - {name: audit-log-path, value: /var/log/audit/api.log}
  - {name: encryption-provider-config, value: `+encryptionPath+`}
  extraVolumes:
  - {name: config, hostPath: `+configDir+`, mountPath: `+configDir+`, readOnly: true}
  - {name: audit, hostPath: /var/log/audit, mountPath: /var/log/audit, pathType: DirectoryOrCreate}`),
		"--file=" + localFile(t, "apiVersion: audit.k8s.io/v1\nkind: Policy\n"+
			"rules: [{level: Metadata, resources: [{resources: [secrets]}]}]") + ":" + configDir + "/audit.yaml",
		keyFile(t, "one", "first key", ", {identity: {}}"),
	}
	r.Plugin(t, append([]string{"config", "diff"}, args...)...).Exits(1).DoesNotSay(secretOf("first key")).Says(
		"--- n1, n2, n3:/etc/kubernetes/manifests/kube-apiserver.yaml", "--- n1, n2, n3:"+encryptionPath,
		"--- kube-system/configmap/kubeadm-config")
	r.unnoticed(t, func() {
		r.Plugin(t, append([]string{"config", "apply", "--yes"},
			args...)...).Exits(0).DoesNotSay(secretOf("first key")).Says(
			"rewrite objects 1 to", "Unchanged: n4")
	})
	r.expectStoredWith(t, "k8s:enc:aescbc:v1:one:")
	for _, node := range r.controlPlane() {
		expectContains(t, "the node's files",
			r.Shell(t, node, "stat -c '%a %n' "+configDir+"/*; tail -n 50 /var/log/audit/api.log"),
			"600 "+encryptionPath, "600 "+configDir+"/audit.yaml", `"resource":"secrets"`)
	}
	r.Shell(t, 4, "test ! -e "+configDir)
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

	editor := localFile(t, `#!/bin/sh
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
