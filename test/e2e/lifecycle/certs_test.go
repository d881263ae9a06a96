//go:build e2e && linux

package lifecycle

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/cpjoin/cpjoin/test/harness"
)

// certsResult is the part of -o json that the tests read.
type certsResult struct {
	Findings []struct{ Check, Severity, Node string }
	Details  struct {
		Nodes []struct {
			Name, Status         string
			Certificates, Served []certsEntry
		}
		Workstation certsEntry
		Snapshot    string
	}
}

type certsEntry struct {
	Path     string
	NotAfter time.Time
}

func (r rig) runCerts(t *testing.T, status int, args ...string) (result certsResult) {
	t.Helper()
	r.Plugin(t, slices.Concat([]string{"certs"}, args, []string{"--output=json"})...).Exits(status).Decode(&result)
	return result
}

func (c certsResult) expectBlockedBy(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for _, finding := range c.Findings {
		if finding.Severity == "blocking" {
			got = append(got, finding.Check+":"+finding.Node)
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Errorf("the blocking findings are %q, want %q", got, want)
	}
}

func (r rig) testCerts(t *testing.T) {
	t.Run("check", r.testCertsCheck)
	t.Run("refusals", r.testCertsRefusals)
	t.Run("renew", r.testCertsRenew)
}

func (r rig) testCertsCheck(t *testing.T) {
	got := r.runCerts(t, 0, "check")
	if len(got.Details.Nodes) != 3 || len(got.Findings) > 0 {
		t.Fatalf("want three nodes and no finding, got %+v", got)
	}
	for i, node := range got.Details.Nodes {
		for name, certificate := range r.certsOnDisk(t, i+1) {
			entry := certsEntry{"/etc/kubernetes/" + name, certificate.NotAfter}
			matches := func(e certsEntry) bool { return e.Path == entry.Path && e.NotAfter.Equal(entry.NotAfter) }
			if !slices.ContainsFunc(node.Certificates, matches) {
				t.Errorf("%s: %v is not among its certificates: %v", node.Name, entry, node.Certificates)
			}
			if certsServedAt[name] != 0 && !slices.ContainsFunc(node.Served, matches) {
				t.Errorf("%s: %v is not among what it serves: %v", node.Name, entry, node.Served)
			}
		}
	}
	if want := certificateIn(t, r.PluginKubeconfig, r.PluginCertificate(t)).
		NotAfter; !got.Details.Workstation.NotAfter.Equal(want) {
		t.Errorf("the workstation's certificate ends at %s, not %s", want, got.Details.Workstation.NotAfter)
	}
}

// testCertsRefusals leaves n2's scheduler on an older certificate than its file's, which the renewal cures.
func (r rig) testCertsRefusals(t *testing.T) {
	// The API server keeps the old pair, since the new certificate does not fit the key.
	r.Shell(t, 2,
		`cd /etc/kubernetes/pki; kubeadm certs renew scheduler.conf; cp -p apiserver.crt /root/; cp front-proxy-client.crt apiserver.crt
		mkdir /root/keys; mv ca.key front-proxy-ca.key /root/keys/; mv etcd/ca.key /root/keys/etcd`)
	t.Cleanup(func() {
		r.Shell(t, 2,
			`cd /etc/kubernetes/pki; mv /root/apiserver.crt .; mv /root/keys/etcd etcd/ca.key; mv /root/keys/* .; rmdir /root/keys`)
	})
	r.Plugin(t, "certs", "check", "--nodes", "n2,n4", "--days", "400").Exits(1).Says(
		"scheduler.conf was written after its component started", "DIFFERS from pki/apiserver.crt",
		"[certificate-not-in-use:n2]",
		"[certificate-expiry:n2]", "cpjoin cannot sign these", "your own client certificate", "rotated by the kubelet")
	r.runCerts(t, 2, "check", "--nodes", "n9").expectBlockedBy(t, "node-unknown:n9")
	r.runCerts(t, 1, "renew", "--yes", "--nodes", "n2,n4").expectBlockedBy(t, "external-ca:n2", "node-unknown:n4")
}

// testCertsRenew kills the plugin in its first window, and runs it again.
func (r rig) testCertsRenew(t *testing.T) {
	nodes := []int{1, 2, 3}
	before, containers := map[int]certsByName{}, map[int]string{}
	for _, node := range nodes {
		before[node], containers[node] = r.certsOnDisk(t, node), r.certsContainers(t, node)
	}
	original, err := os.ReadFile(r.PluginKubeconfig)
	harness.Must(t, err)
	kubeconfig := filepath.Join(t.TempDir(), "config")
	harness.Must(t, os.WriteFile(kubeconfig, append([]byte("# my clusters\n"), original...), 0o644))
	args := []string{"renew", "--yes", "--write-kubeconfig", kubeconfig}
	stopProbe := r.Probe(t.Context())
	defer stopProbe()

	killed := r.Start(t, append([]string{"certs"}, args...)...).SignalAfter(": restart ", syscall.SIGKILL).Wait()
	opened := killed.Stderr[strings.LastIndex(killed.Stderr, "\ndone"):]
	first := nodes[slices.IndexFunc(nodes, func(node int) bool {
		return strings.Contains(opened, " "+r.Node(node).Name+": ")
	})]
	harness.Eventually(t, func() error {
		_, err := r.Node(first).Run(t.Context(), "grep", "-qx", "done", "/var/lib/cpjoin/guards/certs/job")
		return err
	})
	r.certsAwaitReady(t, first)
	// The other two components may restart by themselves, on losing an election.
	const servers = "pgrep -x 'etcd|kube-apiserver'"
	afterKill := r.Shell(t, first, servers)
	got := r.runCerts(t, 0, args...)

	if probed := stopProbe(); probed.Failed > 0 {
		t.Errorf("%d of %d API requests failed, first: %q",
			probed.Failed, probed.Total, probed.Errors[:min(len(probed.Errors), 20)])
	} else {
		t.Logf("none of %d API requests failed, and %d were slow", probed.Total, probed.Slow)
	}
	if r.Shell(t, first, servers) != afterKill {
		t.Errorf("n%d was restarted a second time", first)
	}
	for _, node := range nodes {
		r.certsExpectRenewed(t, node, before[node])
		for container := range strings.Lines(r.certsContainers(t, node)) {
			if strings.Contains(containers[node], strings.TrimSpace(container)) {
				t.Errorf("n%d still runs %s", node, container)
			}
		}
		if want := map[bool]string{
			true: "already-renewed", false: "renewed",
		}[node == first]; got.Details.Nodes[node-1].Status != want {
			t.Errorf("n%d is %q, want %q", node, got.Details.Nodes[node-1].Status, want)
		}
	}
	if _, err := os.Stat(got.Details.Snapshot); err != nil {
		t.Errorf("the snapshot: %v", err)
	}
	r.certsExpectKubeconfig(t, kubeconfig)
	r.Plugin(t, "certs", "check", "--kubeconfig", kubeconfig, "--nodes", "n2").Exits(0)
	r.certsAwaitReady(t, nodes...)
	r.ExpectNoLeftovers(t, nodes...)
}

func (r rig) certsExpectKubeconfig(t *testing.T, path string) {
	t.Helper()
	text, err := os.ReadFile(path)
	harness.Must(t, err)
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 ||
		!strings.HasPrefix(string(text), "# my clusters\n") {
		t.Errorf("the kubeconfig must have mode 0600 and keep its comment: %v, %v", info, err)
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(text)
	harness.Must(t, err)
	old, renewed := certificateIn(t, "the old kubeconfig", r.PluginCertificate(t)),
		certificateIn(t, path, config.CertData)
	if config.Host != r.RESTConfig().Host || renewed.Subject.String() != old.Subject.String() ||
		!renewed.NotAfter.After(old.NotAfter) {
		t.Errorf("the kubeconfig is for %s at %s until %s; it was for %s until %s",
			renewed.Subject, config.Host, renewed.NotAfter, old.Subject, old.NotAfter)
	}
}
