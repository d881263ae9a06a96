//go:build e2e && linux

// Package endpoint tests `kubectl cpjoin endpoint set`.
package endpoint

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/test/harness"
)

type rig struct{ *harness.Rig }

// result is what a script would read from -o json.
type result struct {
	Kind, Outcome string
	Findings      []struct{ Check, Severity, Node, Problem string }
	Details       struct {
		Status, Backup, KubeconfigCommand string
		Previous                          []string
		Nodes                             []struct{ Name, Status string }
		Mentions                          []struct {
			Object string
			Places []string
		}
	}
}

func (r rig) set(t *testing.T, status int, args ...string) (document result) {
	t.Helper()
	r.Plugin(t, append([]string{"endpoint", "set", "-o", "json"}, args...)...).Exits(status).Decode(&document)
	return document
}

// expectBlocked wants exactly one blocking finding, given as NAME or NAME:NODE.
func (r rig) expectBlocked(t *testing.T, address, finding, problem string) {
	t.Helper()
	found := map[string]string{}
	for _, f := range r.set(t, 1, address, "--yes").Findings {
		if f.Severity == "blocking" {
			found[strings.TrimSuffix(f.Check+":"+f.Node, ":")] = f.Problem
		}
	}
	if len(found) != 1 || !strings.Contains(found[finding], problem) {
		t.Errorf("%s: got %q, want only %s with %q", address, found, finding, problem)
	}
}

// fingerprint covers all that the command may change, and the processes that it may restart.
func (r rig) fingerprint(t *testing.T) string {
	t.Helper()
	parts := []string{
		r.Kubectl(t, "-n", "kube-system", "get", "configmaps", "kubeadm-config", "kube-proxy",
			"-o", "jsonpath={.items[*].metadata.resourceVersion}"),
		r.Kubectl(t, "-n", "kube-public", "get", "configmap", "cluster-info", "-o", "jsonpath={.data.kubeconfig}"),
		strings.Join(r.proxyPods(t), " "),
	}
	for _, n := range r.Nodes() {
		parts = append(parts, r.Shell(t, n,
			`find /etc/kubernetes -type f -exec sha256sum {} + | sort; systemctl show -p MainPID kubelet`))
	}
	return strings.Join(parts, "\n")
}

func (r rig) expectUnchanged(t *testing.T, before string) {
	t.Helper()
	if after := r.fingerprint(t); after != before {
		t.Errorf("something changed; before:\n%s\nafter:\n%s", before, after)
	}
	r.ExpectNoLeftovers(t, r.Nodes()...)
}

func (r rig) proxyPods(t *testing.T) []string {
	t.Helper()
	return strings.Fields(r.Kubectl(t, "-n", "kube-system", "get", "pods", "-l", "k8s-app=kube-proxy", "-o", "name"))
}

func (r rig) awaitProxies(t *testing.T) {
	t.Helper()
	harness.Eventually(t, func() error {
		ready := r.Kubectl(t, "-n", "kube-system", "get", "pods", "-l", "k8s-app=kube-proxy",
			"-o", `jsonpath={.items[*].status.conditions[?(@.type=="Ready")].status}`)
		if strings.Count(ready, "True") != len(r.Nodes()) {
			return fmt.Errorf("kube-proxy's readiness is %q", ready)
		}
		return nil
	})
}

// expectServers compares a node's kubeconfigs, and the one that its kube-proxy has mounted,
// which only a new pod has read.
func (r rig) expectServers(t *testing.T, node int, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	for line := range strings.Lines(r.Shell(t, node, `
		cd /etc/kubernetes
		grep -H ' server: ' *.conf
		echo "kube-proxy: $(grep ' server: ' "/proc/$(pgrep -x kube-proxy)/root/var/lib/kube-proxy/kubeconfig.conf")"`)) {
		name, _, _ := strings.Cut(line, ":")
		_, server, _ := strings.Cut(line, "https://")
		got[strings.TrimSuffix(name, ".conf")] = strings.TrimSpace(server)
	}
	if !maps.Equal(got, want) {
		t.Errorf("n%d's clients use %v, want %v", node, got, want)
	}
}

func (r rig) ownAddress(node int) string {
	if r.Node(node).Address.Is6() {
		return fmt.Sprintf("[%s]:6443", r.Node(node).Address)
	}
	return fmt.Sprintf("%s:6443", r.Node(node).Address)
}

func (r rig) clusterConfiguration(t *testing.T, configMap string) string {
	t.Helper()
	return r.Kubectl(t, "-n", "kube-system", "get", "configmap", configMap,
		"-o", "jsonpath={.data.ClusterConfiguration}")
}

// expectServes asks a node's own API server as a client that knows it by each of the names.
func (r rig) expectServes(t *testing.T, node int, names ...string) {
	t.Helper()
	for _, name := range names {
		r.Kubectl(t, "--server=https://"+r.ownAddress(node), "--tls-server-name="+name, "get", "--raw=/version")
	}
}

func expectMentions(t *testing.T, document result, want ...string) {
	t.Helper()
	var got []string
	for _, mention := range document.Details.Mentions {
		got = append(got, mention.Object+": "+strings.Join(mention.Places, ", "))
	}
	if !slices.Equal(got, want) {
		t.Errorf("the mentions are %q, want %q", got, want)
	}
}
