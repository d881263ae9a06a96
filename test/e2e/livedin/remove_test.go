//go:build e2e && matrix && linux

package livedin

import (
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

// removeRig has n1 and n2 in the control plane, and the worker n3.
type removeRig struct{ *harness.Rig }

const (
	removeEncryption = "/etc/kubernetes/pki/encryption.yaml"
	removeTokens     = "/etc/kubernetes/pki/tokens.csv"
)

func TestMatrixLivedInRemove(t *testing.T) {
	r := removeRig{harness.Up(t, lab.Options{Workers: 2, Images: []string{"1.34.3"}})}
	r.DiagnoseOnFailure(t)
	r.Write(t, 1, removeEncryption, `apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
- resources: [secrets]
  providers:
  - aescbc: {keys: [{name: k, secret: MDEyMzQ1Njc4OWFiY2RlZg==}]}
  - identity: {}
`)
	r.Write(t, 1, removeTokens, "0123456789,backup,1\n")
	r.Shell(t, 1, `cd /etc/kubernetes
		old=$(pgrep -x kube-apiserver)
		sed 's|^    - kube-apiserver$|&\n    - --encryption-provider-config=`+removeEncryption+
		`\n    - --token-auth-file=`+removeTokens+`|' \
			manifests/kube-apiserver.yaml >edited
		mv edited manifests/kube-apiserver.yaml
		while ss -Hltnp 'sport = :6443' | grep -q "pid=$old,"; do sleep 0.1; done
		kill -9 "$old" || true`)
	r.awaitOutput(t, removeTokens+" True", "-n", "kube-system", "get", "pod", "kube-apiserver-n1", "-o",
		`jsonpath={.spec.containers[0].command[2]} {.status.conditions[?(@.type=="Ready")].status}`)
	t.Run("a key that only the last Secret needs is dropped", r.droppedKey)
	r.Plugin(t, "node", "n2", "--yes", "--no-snapshot").Exits(0)

	t.Run("a worker with a tiered static pod", r.testTieredWorker)
	t.Run("an installer", r.testInstaller)
	t.Run("kube-proxy on loopback", r.testLoopback)
	t.Run("names", r.testNames)
	t.Run("carried files and a backend", r.testCarriedFiles)
	t.Run("a budget that its operator never lifts", r.testOperatorsBudget)
}

func (r removeRig) awaitOutput(t *testing.T, want string, args ...string) {
	t.Helper()
	harness.Eventually(t, func() error {
		output, err := r.Command(t.Context(), "kubectl", append(args, "--request-timeout=5s")...).Output()
		if !strings.Contains(string(output), want) {
			return fmt.Errorf("got %q, %w", output, err)
		}
		return nil
	})
}

func (r removeRig) testTieredWorker(t *testing.T) {
	r.Write(t, 3, "/etc/kubernetes/manifests/lvscare.yaml", `---
{apiVersion: v1, kind: Pod,
  metadata: {name: lvscare, namespace: kube-system, labels: {tier: control-plane, component: lvscare}},
  spec: {hostNetwork: true, containers: [{name: care, image: `+r.PauseImage()+`}]}}`)
	r.awaitOutput(t, "lvscare-n3", "-n", "kube-system", "get", "pods")
	r.Plugin(t, "remove", "n3", "--dry-run").Exits(0).Says("not a control-plane node; nothing changed")
}

func (r removeRig) testInstaller(t *testing.T) {
	r.Kubectl(t, "label", "node", "n1", "v1.kubeone.io/operating-system=debian")
	defer r.Kubectl(t, "label", "node", "n1", "v1.kubeone.io/operating-system-")
	r.Plugin(t, "remove", "n2", "--dry-run").Exits(1).Says("KubeOne manages this cluster", "kubeone apply")
	r.Plugin(t, "remove", "n2", "--dry-run", "--ignore-checks=installer").Exits(0)
	r.Plugin(t, "status").Exits(0).Says("KubeOne manages this cluster")
}

func (r removeRig) testLoopback(t *testing.T) {
	stock := r.Kubectl(t, "-n", "kube-system", "get", "configmap", "kube-proxy",
		"-o", `jsonpath={.data.kubeconfig\.conf}`)
	set := func(text string) {
		r.Kubectl(t, "-n", "kube-system", "patch", "configmap", "kube-proxy",
			"--patch", fmt.Sprintf(`{"data": {"kubeconfig.conf": %q}}`, text))
	}
	set(strings.Replace(stock, r.Endpoint(), "127.0.0.1:6443", 1))
	defer set(stock)
	r.Plugin(t, "remove", "n2", "--dry-run").Exits(1).Says("its pod kube-system/kube-proxy-",
		"reaches the API on loopback")
}

func (r removeRig) testNames(t *testing.T) {
	balancer, _, _ := net.SplitHostPort(r.Endpoint())
	point := func(node int, address string) {
		r.Shell(t, node, `rest=$(grep -v api.lab /etc/hosts); printf '%s\n' "$rest" '`+address+` api.lab' >/etc/hosts`)
	}
	for node := 1; node <= 3; node++ {
		point(node, balancer)
	}
	r.Shell(t, 1,
		`printf 'apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: %s\ncertificateValidityPeriod: 50000h\n' \
		"$(kubeadm version -o short)" >/root/long.yaml
		kubeadm certs renew apiserver --config /root/long.yaml`)
	point(3, r.Node(2).Address.String())
	defer point(3, balancer)
	r.Plugin(t, "endpoint", "set", "api.lab:6443", "--yes").Exits(0).Says("[endpoint-is-node:n2]")
	r.Shell(t, 1, `kubeadm certs check-expiration --config /root/long.yaml | grep -E '^apiserver .* 5y'`)

	r.Plugin(t, "remove", "n2", "--dry-run").Exits(1).Says("on n3, the name api.lab leads only to it")
	point(3, balancer)
	point(2, "127.0.0.1")
	defer point(2, balancer)
	r.Plugin(t, "remove", "n2", "--dry-run").Exits(1).Says("[node-is-endpoint:n2]", "in this node's /etc/hosts")
}

// startHAProxy puts a balancer over both API servers on n1, and returns its configuration's path.
func (r removeRig) startHAProxy(t *testing.T) string {
	const image, config = "localhost/haproxy:test", "/etc/haproxy/haproxy.cfg"
	joinRig(r).loadHAProxy(t, image)
	r.Write(t, 1, config,
		fmt.Sprintf("listen api\n  bind :8443\n  server first %s:6443 check\n  server second %s:6443 check\n",
			r.Node(1).Address, r.Node(2).Address))
	r.Shell(t, 1, "chmod 644 "+config)
	r.Write(t, 1, "/etc/kubernetes/manifests/haproxy.yaml", `---
{apiVersion: v1, kind: Pod, metadata: {name: haproxy, namespace: kube-system}, spec: {hostNetwork: true,
  containers: [{name: haproxy, image: "`+image+
		`", args: [-W, -db, -f, /haproxy.cfg], volumeMounts: [{name: config, mountPath: /haproxy.cfg}]}],
  volumes: [{name: config, hostPath: {path: `+config+`, type: File}}]}}`)
	r.Shell(t, 1, "timeout 60 sh -c 'until curl -skf https://127.0.0.1:8443/livez; do sleep 0.2; done'")
	return config
}

func (r removeRig) testCarriedFiles(t *testing.T) {
	balancer := r.startHAProxy(t)
	r.Write(t, 2, "/etc/systemd/system/backup.service", "[Service]\nExecStart=/bin/cat "+removeTokens+"\n")
	r.Plugin(t, "remove", "n2", "--yes", "--no-snapshot").Exits(0).Says("demoted",
		"delete its copies of the control plane's files: "+removeEncryption,
		"stays on it: /etc/systemd/system/backup.service names it")
	if got, want := r.Shell(t, 2, "find /etc/kubernetes/pki -type f | sort"),
		"/etc/kubernetes/pki/ca.crt\n"+removeTokens; got != want {
		t.Errorf("n2 has the files:\n%s\nwant:\n%s", got, want)
	}
	if left := r.Shell(t, 1, "grep -o 'server [a-z]*' "+balancer); left != "server first" {
		t.Errorf("haproxy on n1 has %q", left)
	}
	r.Shell(t, 1, "test -s "+removeEncryption)
	r.ExpectNoLeftovers(t, 1, 2, 3)
}

func (r removeRig) testOperatorsBudget(t *testing.T) {
	r.Apply(t,
		`{apiVersion: apps/v1, kind: Deployment, metadata: {name: store}, spec: {selector: {matchLabels: {app: store}},
  template: {metadata: {labels: {app: store}}, spec: {nodeName: n1, containers: [{name: store, image: `+
			r.PauseImage()+`}]}}}}`)
	r.Kubectl(t, "rollout", "status", "deployment/store", "--timeout=2m")
	owner := r.Kubectl(t, "create", "configmap", "operator", "-o", "jsonpath={.metadata.uid}")
	r.Apply(t,
		`{apiVersion: policy/v1, kind: PodDisruptionBudget, spec: {minAvailable: 1, selector: {matchLabels: {app: store}}},
  metadata: {name: store, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: operator, uid: "`+owner+`"}]}}`)
	r.Plugin(t, "upgrade", "apply", "v1.34.3", "--mirror="+r.Mirror(t, "1.34.3"), "--nodes=n1",
		"--yes", "--no-snapshot", "--keep-edits",
		"--ignore-checks=etcd-version", "--drain-timeout=3s").Exits(1).Says("until an operator lifts it",
		"its operator did not lift the PodDisruptionBudget")
	if cordoned := r.Kubectl(t, "get", "node", "n1", "-o", "jsonpath={.spec.unschedulable}"); cordoned != "" {
		t.Error("n1 is still cordoned")
	}
}

func (r removeRig) droppedKey(t *testing.T) {
	r.Kubectl(t, "-n", "kube-system", "create", "secret", "generic", "zz", "--from-literal=a=b")
	// As Secrets from before the encryption are stored, and more of them than one page holds.
	plain := &corev1.Secret{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
	store := r.Etcd(t, 1)
	for i := range 120 {
		plain.ObjectMeta = metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("old-", i)}
		value, err := json.Marshal(plain)
		harness.Must(t, err)
		_, err = store.Put(t.Context(), "/registry/secrets/default/"+plain.Name, string(value))
		harness.Must(t, err)
	}
	r.Shell(t, 1, "cp -p "+removeEncryption+" /root/kept.yaml; sed -i /aescbc/d "+removeEncryption)
	defer r.Shell(t, 1, "cat /root/kept.yaml >"+removeEncryption)
	r.Plugin(t, "certs", "renew", "--dry-run").Exits(1).Says("encryption-key", "secrets/kube-system/zz")
}
