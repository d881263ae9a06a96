//go:build e2e && linux

package harness

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Step runs a part that the later ones build on, and ends the test if it fails.
func Step(t *testing.T, name string, part func(*testing.T)) {
	if !t.Run(name, part) {
		t.FailNow()
	}
}

// ExpectRunning fails the test unless the node's processes of those names are of that release.
func (r *Rig) ExpectRunning(tb testing.TB, node int, version string, programs ...string) {
	tb.Helper()
	for _, program := range programs {
		ExpectContains(tb, r.Shell(tb, node, "/proc/$(pgrep -o -x "+program+")/exe --version"), "v"+version)
	}
}

// KubeletSettings returns the flag -f for the stored KubeletConfiguration, with those top-level lines set.
func (r *Rig) KubeletSettings(tb testing.TB, lines ...string) string {
	tb.Helper()
	stored := strings.Split(r.Kubectl(tb, "-n", "kube-system", "get", "configmap", "kubelet-config",
		"-o", "jsonpath={.data.kubelet}"), "\n")
	for _, line := range lines {
		key, _, _ := strings.Cut(line, ":")
		stored = slices.DeleteFunc(stored, func(old string) bool { return strings.HasPrefix(old, key+":") })
	}
	return "--filename=" + File(tb, strings.Join(append(stored, lines...), "\n"))
}

// ExpectMaxPods fails the test unless the node's running kubelet has that setting.
func (r *Rig) ExpectMaxPods(tb testing.TB, node, want int) {
	tb.Helper()
	ExpectContains(tb, r.Kubectl(tb, "get", "--raw", fmt.Sprintf("/api/v1/nodes/n%d/proxy/configz", node)),
		fmt.Sprintf(`"maxPods":%d,`, want))
}

// ExpectRenewal renews certificates, and fails the test unless those nodes' API servers then serve new ones.
func (r *Rig) ExpectRenewal(tb testing.TB, nodes []int, args ...string) {
	tb.Helper()
	served := func(node int) string {
		return r.Shell(tb, node,
			"curl -gsk -o /dev/null -w '%{certs}' https://localhost:6443/livez | grep -m 1 ^Serial")
	}
	before := map[int]string{}
	for _, node := range nodes {
		before[node] = served(node)
	}
	r.Plugin(tb, append([]string{"certs", "renew", "--yes"}, args...)...).Exits(0)
	for _, node := range nodes {
		if served(node) == before[node] {
			tb.Errorf("n%d still serves the certificate with %s", node, before[node])
		}
	}
}

// File makes a file on the workstation, and returns its path.
func File(tb testing.TB, text string) string {
	tb.Helper()
	return filepath.Join(Dir(tb, map[string]string{"file": text}), "file")
}
