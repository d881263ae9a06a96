//go:build e2e && linux

package node

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/test/harness"
)

const (
	roleKey    = "node-role.kubernetes.io/control-plane"
	excludeKey = "node.kubernetes.io/exclude-from-external-load-balancers"
)

func (r rig) fileState(t *testing.T, node int) string {
	t.Helper()
	return r.Shell(t, node, `
		find /etc/kubernetes /etc/haproxy /etc/encryption /var/log/audit /var/lib/etcd /var/lib/kubelet/*.yaml /var/lib/kubelet/*.env 2>/dev/null | sort | while read -r path; do
			stat -c '%n %a %U' "$path"
			[ -d "$path" ] || sha256sum <"$path"
		done`)
}

// workerState is all that an undone join must leave as it found it.
func (r rig) workerState(t *testing.T, node int) string {
	t.Helper()
	name := r.Node(node).Name
	return r.fileState(t, node) + "\n" +
		r.Kubectl(t, "get", "node", name, "-o", "jsonpath={.metadata.labels} {.spec.taints}") + "\n" +
		r.Kubectl(t, "get", "pods", "--all-namespaces", "--field-selector", "spec.nodeName="+name, "-o", "name")
}

// expectWorker checks that a node is as it was, that it still takes new pods,
// and that nothing of the control plane listens.
func (r rig) expectWorker(t *testing.T, node int, before string) {
	t.Helper()
	if after := r.workerState(t, node); after != before {
		t.Errorf("n%d was:\n%s\nand is now:\n%s", node, before, after)
	}
	r.ExpectNoLeftovers(t, 1, node)
	r.Kubectl(t, "run", "fresh", "--image", r.PauseImage(),
		"--overrides", fmt.Sprintf(`{"spec": {"nodeName": "n%d"}}`, node))
	r.Kubectl(t, "wait", "--for=condition=Ready", "--timeout=3m", "pod/fresh")
	r.Kubectl(t, "delete", "pod", "fresh", "--force")
	harness.Eventually(t, func() error {
		if open := r.Shell(t, node,
			`ss -Hltn '( sport = :6443 or sport = :2379 or sport = :2380 or sport = :10257 or sport = :10259 )'`); open != "" {
			return fmt.Errorf("n%d still listens: %s", node, open)
		}
		return nil
	})
}

// expectControlPlane checks what must hold the moment that the command reports success.
func (r rig) expectControlPlane(t *testing.T, node int, port uint16, stacked bool) {
	t.Helper()
	name, api := r.Node(node).Name, r.address(node, port)
	health := []string{
		"https://" + api + "/readyz", "https://127.0.0.1:10257/healthz", "https://127.0.0.1:10259/healthz",
	}
	r.Shell(t, node, "for url in '"+strings.Join(health, "' '")+"'; do curl -gskf $url; done")
	annotations := map[string]string{"kube-apiserver": "kube-apiserver.advertise-address.endpoint"}
	values := map[string]string{"kube-apiserver": api, "etcd": "https://" + r.address(node, 2379)}
	if stacked {
		annotations["etcd"] = "etcd.advertise-client-urls"
	}
	for component, key := range annotations {
		path := `jsonpath={.metadata.annotations.kubeadm\.kubernetes\.io/` + strings.ReplaceAll(key, ".", `\.`) + "}"
		if got := r.Kubectl(t, "-n", "kube-system", "get", "pod", component+"-"+name,
			"-o", path); got != values[component] {
			t.Errorf("%s-%s has the annotation %q, want %q", component, name, got, values[component])
		}
		expectContains(t, component+".yaml",
			r.Shell(t, node, "grep "+key+" /etc/kubernetes/manifests/"+component+".yaml"), values[component])
	}
	expectContains(t, name+"'s labels", r.Kubectl(t, "get", "node", name, "-o", "jsonpath={.metadata.labels}"), roleKey)
	// A call that the new API server must make to a kubelet.
	r.Shell(t, node,
		"kubectl --kubeconfig /etc/kubernetes/admin.conf --server 'https://"+api+
			"' get --raw /api/v1/nodes/n1/proxy/healthz")
}

// expectKubeletTalksTo looks at the kubelet's connections, and not only at its kubeconfig.
func (r rig) expectKubeletTalksTo(t *testing.T, node int, server string) {
	t.Helper()
	expectContains(t, "kubelet.conf", r.Shell(t, node, "grep server: /etc/kubernetes/kubelet.conf"), "https://"+server)
	peers := r.Shell(t, node, `ss -Htnp state established | grep '"kubelet"' | tr -s ' ' | cut -d ' ' -f 4`)
	expectContains(t, "the kubelet's connections", peers, server)
	if server != r.Endpoint() && strings.Contains(peers, r.Endpoint()) {
		t.Errorf("the kubelet on n%d still talks to the load balancer", node)
	}
}

func (r rig) awaitControlPlaneReady(t *testing.T) {
	t.Helper()
	r.Kubectl(t, "-n", "kube-system", "wait", "--for=condition=Ready", "--timeout=3m", "pod",
		"-l", "tier=control-plane")
}
