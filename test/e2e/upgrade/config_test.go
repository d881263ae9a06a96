//go:build e2e && linux

package upgrade

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"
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

func TestConfiguration(t *testing.T) {
	r := upForConfiguration(t, lab.Options{})
	harness.Step(t, "what is viewed applies with no change", r.viewThenApply)
	harness.Step(t, "bad input stops nothing", r.badInput)
	harness.Step(t, "audit logging and encryption", r.auditAndEncrypt)
	harness.Step(t, "kubeadm and cpjoin see no difference", r.expectNoDrift)
}

// upForConfiguration starts three control-plane nodes and a worker, with the Secrets that the steps look for.
func upForConfiguration(t *testing.T, options lab.Options) rig {
	options.ControlPlanes, options.Workers = 3, 1
	// The clients' handshakes share two cores with the cluster.
	options.ClusterConfiguration = "encryptionAlgorithm: ECDSA-P256"
	r := rig{Rig: harness.Up(t, options), stacked: true}
	r.DiagnoseOnFailure(t)
	r.Kubectl(t, "create", "secret", "generic", "busy")
	r.Kubectl(t, "create", "secret", "generic", "old", "--from-literal=key="+oldPlainText)
	return r
}

func (r rig) expectNoDrift(t *testing.T) {
	for _, node := range r.controlPlane() {
		diff := r.Shell(t, node, `kubeadm upgrade diff "$(kubeadm version -o short)" 2>/dev/null`)
		if regexp.MustCompile(`(?m)^[-+] `).MatchString(diff) {
			t.Errorf("kubeadm on n%d would change:\n%s", node, diff)
		}
	}
	r.Plugin(t, "config", "diff").Exits(0)
	r.ExpectNoLeftovers(t, r.Nodes()...)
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
	return "--filename=" + harness.File(t, text)
}

func secretOf(key string) string {
	return base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%32s", key))
}

func keyFile(t *testing.T, name, key, more string) string {
	return "--file=" + harness.File(t, fmt.Sprintf(`apiVersion: apiserver.config.k8s.io/v1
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
	r.awaitFlag(t, 2, "kube-scheduler", "--v=3")
	before := r.everything(t)
	view := r.Plugin(t, "config", "view").Exits(0).Says("kind: KubeProxyConfiguration", "kind: KubeletConfiguration",
		"# Hand edits to /etc/kubernetes/manifests/kube-scheduler.yaml on n2", `{name: v, value: "3"}`)
	r.Plugin(t, "config", "apply", "-f", harness.File(t, view.Stdout),
		"--yes").Exits(0).Says("Unchanged: n1, n2, n3, n4")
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
		"--file=" + harness.File(t, "apiVersion: audit.k8s.io/v1\nkind: Policy\n"+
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
