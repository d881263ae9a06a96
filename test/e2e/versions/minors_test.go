//go:build e2e && matrix && linux

// Package versions runs the commands on each supported minor, and on the less usual networks.
package versions

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/test/e2e/webhook/rig"
	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

var releases = []string{"1.30.3", "1.31.4", "1.32.3", "1.33.4", "1.34.3", "1.35.4", "1.36.3", "1.37.2"}

// etcdSteps are the patch releases through which an upgrade to a release takes etcd by default.
var etcdSteps = map[string][]string{"1.34.3": {"3.5.32"}, "1.37.2": {"3.6.11"}}

// stop is a cluster with a control-plane node and a worker, at one of the releases.
type stop struct {
	*harness.Rig
	webhook *rig.Rig
	// first is the index at which the cluster began.
	first, index int
}

// TestMatrixEveryMinor takes one cluster through the minors that -run selects, which must follow each other.
// The nodes pull each next release's images from a registry, and the webhook enforces throughout.
func TestMatrixEveryMinor(whole *testing.T) {
	s := stop{webhook: rig.Build(whole)}
	for index, release := range releases {
		harness.Step(whole, release[:4], func(t *testing.T) {
			if s.index = index; s.Rig == nil {
				s.first = index
				s.Rig = harness.Up(whole, lab.Options{Version: release, Workers: 1, CoreDNS: true})
				s.DiagnoseOnFailure(whole)
				s.webhook.Use(t, s.Cluster, 1, 2)
				s.webhook.Install(t)
			}
			s.serveImages(t)
			harness.Step(t, "node", s.promote)
			harness.Step(t, "webhook", s.admit)
			harness.Step(t, "migrate-config", s.migrate)
			harness.Step(t, "remove", s.remove)
			harness.Step(t, "certs renew", func(t *testing.T) { s.ExpectRenewal(t, []int{1}) })
			harness.Step(t, "config apply", s.configure)
			if index+1 < len(releases) {
				harness.Step(t, "upgrade", s.upgrade)
			}
			s.ExpectNoLeftovers(t, 1, 2)
		})
	}
}

func (s stop) serveImages(t *testing.T) {
	versions := releases[s.index:min(s.index+2, len(releases))]
	useRegistry(t, s.Rig, slices.Concat(versions, etcdSteps[versions[len(versions)-1]])...)
}

func useRegistry(t *testing.T, r *harness.Rig, versions ...string) {
	repository, end, err := r.ServeRegistry(t.Context(), versions...)
	harness.Must(t, err)
	t.Cleanup(end)
	for _, node := range r.Nodes() {
		harness.Must(t, r.Node(node).UseRegistry(t.Context(), repository))
	}
}

const wrongEndpoint = "10.78.0.99:6443"

// promote gives the node a wrong annotation, for migrate to repair.
func (s stop) promote(t *testing.T) {
	s.Plugin(t, "node", "n2", "--yes", "--patches", harness.Dir(t, map[string]string{
		"kube-apiserver.yaml": fmt.Sprintf("metadata: {annotations: {%s: %q}}", kubeadm.APIEndpointAnnotation,
			wrongEndpoint),
	})).Exits(0)
	s.ExpectVoters(t, 1, "n1", "n2")
	s.ExpectRunning(t, 2, releases[s.index], "kube-apiserver")
	if s.first == 0 && s.index > 0 {
		s.expectLongProbes(t, 2)
	}
}

// longTimeout is for the upgrade from 1.30, where kubeadm would restart any component whose probe it rendered otherwise.
// Later upgrades must keep it, and new nodes inherit it.
const longTimeout = `apiVersion: kubeadm.k8s.io/v1beta4
kind: UpgradeConfiguration
timeouts: {controlPlaneComponentHealthCheck: 15m}
`

func (s stop) expectLongProbes(t *testing.T, node int) {
	t.Helper()
	probes := s.Shell(t, node, "grep -A 1 startupProbe: /etc/kubernetes/manifests/*.yaml")
	if strings.Count(probes, "failureThreshold: 90") != 4 {
		t.Errorf("n%d's probes do not allow 15 minutes:\n%s", node, probes)
	}
}

func (s stop) admit(t *testing.T) {
	harness.Eventually(t, func() error {
		output, _ := s.Command(t.Context(), "kubectl", "-n", "kube-system", "annotate", "pod", "etcd-n2",
			"--dry-run=server", kubeadm.EtcdURLAnnotation+"-").CombinedOutput()
		if !strings.Contains(string(output), "kubeadm join and upgrade would fail") {
			return fmt.Errorf("etcd's annotation can be taken away: %s", output)
		}
		return nil
	})
	s.webhook.Run(t, "helm", "test", "cpjoin", "--namespace", rig.Namespace, "--timeout=90s")
}

func (s stop) migrate(t *testing.T) {
	s.Plugin(t, "migrate-config", "--yes").Exits(0).Says(wrongEndpoint)
	harness.ExpectContains(t, s.Kubectl(t, "-n", "kube-system", "get", "pod", "kube-apiserver-n2", "-o", "yaml"),
		kubeadm.APIEndpointAnnotation+": "+s.Node(2).Address.String())
	s.Plugin(t, "migrate-config").Exits(0).Says("nothing changed")
}

func (s stop) remove(t *testing.T) {
	s.Plugin(t, "remove", "n2", "--yes").Exits(0)
	s.ExpectVoters(t, 1, "n1")
	s.Shell(t, 2, "test ! -e /etc/kubernetes/pki/ca.key; ! pgrep -x kube-apiserver")
}

func (s stop) configure(t *testing.T) {
	maxPods := 70 + s.index
	settings := []string{fmt.Sprint("maxPods: ", maxPods)}
	if s.index > 0 {
		// A cluster that began at 1.30 lacks this, and the lab's nodes may need it from 1.35 on.
		settings = append(settings, "failCgroupV1: false")
	}
	s.Plugin(t, "config", "apply", "--yes", s.KubeletSettings(t, settings...)).Exits(0).Says("Changed: n1, n2")
	s.ExpectMaxPods(t, 1, maxPods)
	s.ExpectMaxPods(t, 2, maxPods)
	if releases[s.index] == "1.33.4" {
		s.dropProxyGate(t)
	}
}

// dropProxyGate takes away what the lab's 1.30 needs for nftables, which later releases refuse.
func (s stop) dropProxyGate(t *testing.T) {
	const gate = "featureGates:\n  NFTablesProxyMode: true\n"
	stored := s.Kubectl(t, "-n", "kube-system", "get", "configmap", "kube-proxy", "-o", `jsonpath={.data.config\.conf}`)
	s.Plugin(t, "config", "apply", "--yes", "-f",
		harness.File(t, strings.Replace(stored, gate, "featureGates: {}\n", 1))).Exits(0)
}

func (s stop) upgrade(t *testing.T) {
	next := releases[s.index+1]
	command := []string{"upgrade", "apply", "v" + next, "--yes", "--mirror=" + s.Mirror(t, next)}
	if s.index == 0 {
		command = append(command, "--config="+harness.File(t, longTimeout))
	}
	s.Plugin(t, command...).Exits(0)
	s.ExpectRunning(t, 1, next, "kubelet", "kube-apiserver", "kube-scheduler")
	s.ExpectRunning(t, 2, next, "kubelet")
	s.Kubectl(t, "-n", "kube-system", "rollout", "status", "daemonset/kube-proxy", "--timeout=3m")
	s.Kubectl(t, "-n", "kube-system", "rollout", "status", "deployment/coredns", "--timeout=3m")
	if backups := s.Shell(t, 1, "find /etc/kubernetes -path '*/kubeadm-backup-manifests*' -type f"); backups != "" {
		t.Errorf("kubeadm has itself replaced manifests:\n%s", backups)
	}
	diff := s.Shell(t, 1, "kubeadm upgrade diff v"+next+" 2>/dev/null")
	if s.first == 0 {
		s.expectLongProbes(t, 1)
		// kubeadm stores the timeout nowhere.
		diff = strings.ReplaceAll(diff+"\n", "\n+      failureThreshold: 24\n", "\n")
	}
	if strings.Contains(diff, "\n+ ") {
		t.Errorf("kubeadm would change:\n%s", diff)
	}
}
