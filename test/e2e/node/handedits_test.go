//go:build e2e && linux

package node

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/test/harness"
)

const encryptionKey = "dGhpcnR5LXR3by1ieXRlcy1mb3ItdGhpcy10ZXN0ISE="

// editPeerByHand does to n1 what the guides to encryption, auditing and high availability tell people to.
func (r rig) editPeerByHand(t *testing.T) {
	r.Write(t, 1, "/etc/encryption/config.yaml", `---
{apiVersion: apiserver.config.k8s.io/v1, kind: EncryptionConfiguration,
  resources: [{resources: [secrets], providers: [{aescbc: {keys: [{name: one, secret: `+encryptionKey+
		`}]}}, {identity: {}}]}]}`)
	r.Write(t, 1, "/etc/kubernetes/audit policy.yaml", `---
{apiVersion: audit.k8s.io/v1, kind: Policy,
  rules: [{level: Request, users: [kubernetes-admin, `+harness.Operator+
		`], resources: [{group: "", resources: [pods, pods/exec, configmaps]}]}, {level: None}]}`)
	r.Write(t, 1, "/etc/haproxy/haproxy.cfg", "backend api\n  server n1 "+r.address(1, 6443)+"\n")
	r.Write(t, 1, "/etc/kubernetes/manifests/haproxy.yaml", fmt.Sprintf(`---
{apiVersion: v1, kind: Pod, metadata: {name: haproxy, namespace: kube-system},
  spec: {hostNetwork: true, containers: [{name: haproxy, image: %q, volumeMounts: [{name: config, mountPath: /haproxy.cfg}]}],
    volumes: [{name: config, hostPath: {path: /etc/haproxy/haproxy.cfg, type: File}}]}}`, r.PauseImage()))
	r.Shell(t, 1, `
		old=$(pgrep -x kube-apiserver)
		sed -e 's#^    - kube-apiserver$#&\n    - --encryption-provider-config=/keys/config.yaml\n    - --audit-policy-file=/policy.yaml\n    - --audit-log-path=/var/log/audit/api.log#' \
			-e 's#^    volumeMounts:$#&\n    - {name: keys, mountPath: /keys, readOnly: true}\n    - {name: policy, mountPath: /policy.yaml}\n    - {name: audit, mountPath: /var/log/audit}#' \
			-e 's#^  volumes:$#&\n  - {name: keys, hostPath: {path: /etc/encryption}}\n  - {name: policy, hostPath: {path: /etc/kubernetes/audit policy.yaml, type: File}}\n  - {name: audit, hostPath: {path: /var/log/audit, type: DirectoryOrCreate}}#' \
			/etc/kubernetes/manifests/kube-apiserver.yaml >/root/edited.yaml
		mv /root/edited.yaml /etc/kubernetes/manifests/kube-apiserver.yaml
		while ss -Hltnp 'sport = :6443' | grep -q "pid=$old,"; do sleep 0.1; done
		kill -9 "$old" || true`)
	harness.Eventually(t, func() error {
		command := r.Command(t.Context(), "kubectl", "-n", "kube-system", "get", "pod", "kube-apiserver-n1",
			"-o", "jsonpath={.spec.containers[0].command}")
		if output, err := command.Output(); err != nil || !strings.Contains(string(output), "encryption") {
			return fmt.Errorf("the edited API server is not up: %s %w", output, err)
		}
		return nil
	})
	r.awaitControlPlaneReady(t)
	r.Kubectl(t, "create", "secret", "generic", "sealed", "--from-literal", "word=sesame")
}

// expectLikePeer checks the hand edits by their effect, and the patches and key types.
func (r rig) expectLikePeer(t *testing.T, node int, port uint16) {
	t.Helper()
	name := r.Node(node).Name
	through := "kubectl --kubeconfig /etc/kubernetes/admin.conf --server https://" + r.address(node, port)
	if word := r.Shell(t, node, through+" get secret sealed -o jsonpath={.data.word} | base64 -d"); word != "sesame" {
		t.Errorf("%s's API server reads the encrypted Secret as %q", name, word)
	}
	r.Shell(t, node, through+" create secret generic via-"+name+" --from-literal word=sesame")
	stored, err := r.Etcd(t, 1).Get(briefly(t), "/registry/secrets/default/via-"+name)
	harness.Must(t, err)
	if !strings.HasPrefix(string(stored.Kvs[0].Value), "k8s:enc:aescbc") {
		t.Errorf("%s's API server writes Secrets in plain text", name)
	}
	r.Shell(t, node, through+" get pods; grep -q kubernetes-admin /var/log/audit/api.log")
	if first := "head -n 1 /var/log/audit/api.log"; r.Shell(t, node, first) == r.Shell(t, 1, first) {
		t.Errorf("n1's audit log was copied to %s", name)
	}
	if files := "stat -c %a /etc/encryption/config.yaml; " +
		"cat /etc/haproxy/haproxy.cfg"; r.Shell(t, node, files) != r.Shell(t, 1, files) {
		t.Errorf("%s's carried files differ from n1's", name)
	}
	r.Kubectl(t, "-n", "kube-system", "wait", "--for=condition=Ready", "--timeout=3m", "pod/haproxy-"+name)

	if count := r.Shell(t, node, "grep -c -e --v=1 /etc/kubernetes/manifests/kube-scheduler.yaml"); count != "1" {
		t.Errorf("%s's scheduler has the patched flag %s times", name, count)
	}
	expectContains(t, "the kubelet's settings",
		r.Kubectl(t, "get", "--raw", "/api/v1/nodes/"+name+"/proxy/configz"), `"maxPods":77`)
	expectContains(t, "the remembered patches",
		r.Shell(t, node, "cat /etc/kubernetes/cpjoin/format; ls /etc/kubernetes/cpjoin/patches"),
		"1\nkube-scheduler+json.yaml\nkubeletconfiguration.yaml")
	if others := r.Shell(t, node, `cd /etc/kubernetes
		{ head -qn 1 pki/apiserver*.key pki/front-proxy-client.key pki/etcd/*.key
		  for conf in admin scheduler controller-manager; do sed -n 's/.*client-key-data: //p' $conf.conf | base64 -d | head -n 1; done
		} | grep -v 'BEGIN EC PRIVATE KEY' || true`); others != "" {
		t.Errorf("%s has keys that are not ECDSA: %s", name, others)
	}
}

// testNoSecretInRequests reads what the API servers audited of every run so far.
func (r rig) testNoSecretInRequests(t *testing.T) {
	var audited string
	for node := 1; node <= 4; node++ {
		audited += r.Shell(t, node, "grep kubectl-cpjoin /var/log/audit/api.log || true")
	}
	if !strings.Contains(audited, "/exec?command=nsenter") || !strings.Contains(audited, `"privileged":true`) {
		t.Fatal("the audit logs lack the plugin's execs or pods")
	}
	secrets := []string{"PRIVATE KEY", "PRIVATE+KEY", encryptionKey[:40]}
	for _, path := range []string{
		"/etc/kubernetes/pki/ca.key", "/etc/kubernetes/pki/sa.key", "/etc/encryption/config.yaml",
	} {
		text := r.Shell(t, 1, "cat "+path)
		secrets = append(secrets, base64.StdEncoding.EncodeToString([]byte(text))[:32])
	}
	for _, secret := range secrets {
		if strings.Contains(audited, secret) {
			t.Errorf("a request held %q", secret)
		}
	}
}
