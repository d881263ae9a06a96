//go:build e2e && linux

package lifecycle

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

// removal is the documented part of -o json that the tests read.
type removal struct {
	Outcome  string
	Findings []removalFinding
	Details  struct {
		Status, APIEndpoint, Snapshot string
		NodeDeleted                   bool
	}
}

type removalFinding struct{ Check, Severity, Problem, Cure string }

// expectRefused runs remove for real. Each want is "CHECK: TEXT", for a blocking finding whose problem holds the text.
func (r rig) expectRefused(t *testing.T, args []string, wants ...string) {
	t.Helper()
	var got removal
	r.Plugin(t, append([]string{"remove", "--yes", "-o", "json"}, args...)...).Exits(1).Decode(&got)
	if got.Outcome != "blocked" {
		t.Fatalf("outcome %q, want blocked", got.Outcome)
	}
	for _, want := range wants {
		check, text, _ := strings.Cut(want, ": ")
		if !slices.ContainsFunc(got.Findings, func(f removalFinding) bool {
			return f.Check == check && f.Severity == "blocking" && strings.Contains(f.Problem, text) && f.Cure != ""
		}) {
			t.Errorf("no blocking finding %s", want)
		}
	}
}

// expectDemoted checks that nothing of the control plane is left on a node, and that it takes new pods.
func (r rig) expectDemoted(t *testing.T, node int, endpoint string) {
	t.Helper()
	name := r.Node(node).Name
	files := r.Shell(t, node,
		`find /etc/kubernetes /var/lib/etcd -type f ! -name .kubelet-keep ! -path '/etc/kubernetes/cpjoin/*' 2>/dev/null | sort`)
	if want := "/etc/kubernetes/kubelet.conf\n/etc/kubernetes/pki/ca.crt"; files != want {
		t.Errorf("%s has the files:\n%s\nwant:\n%s", name, files, want)
	}
	if running := r.Shell(t, node,
		`ps -o comm= -C etcd,kube-apiserver,kube-controller,kube-controller-manager,kube-scheduler,keepalived || true`); running != "" {
		t.Errorf("%s still runs:\n%s", name, running)
	}
	harness.ExpectContains(t, r.Shell(t, node, "grep server: /etc/kubernetes/kubelet.conf"), "https://"+endpoint)
	r.expectNoTraceInAPI(t, node)
	r.Kubectl(t, "run", "fresh", "--image", r.PauseImage(),
		"--overrides", fmt.Sprintf(`{"spec": {"nodeSelector": {"kubernetes.io/hostname": %q}}}`, name))
	r.Kubectl(t, "wait", "--for=condition=Ready", "--timeout=3m", "pod/fresh")
	r.Kubectl(t, "delete", "pod", "fresh", "--force")
}

func (r rig) expectNoTraceInAPI(t *testing.T, node int) {
	t.Helper()
	name := r.Node(node).Name
	marks := r.Kubectl(t, "get", "node", name, "--ignore-not-found", "-o", "jsonpath={.metadata.labels} {.spec.taints}")
	if strings.Contains(marks, "control-plane") || strings.Contains(marks, "exclude-from") {
		t.Errorf("%s is still marked: %s", name, marks)
	}
	if pods := r.Kubectl(t, "-n", "kube-system", "get", "pods", "-l", "tier=control-plane",
		"--field-selector", "spec.nodeName="+name, "-o", "name"); pods != "" {
		t.Errorf("%s still has the mirror pods:\n%s", name, pods)
	}
}

func (r rig) names(nodes ...int) []string {
	var names []string
	for _, node := range slices.Sorted(slices.Values(nodes)) {
		names = append(names, r.Node(node).Name)
	}
	return names
}

func (r rig) awaitNotReady(t *testing.T, node int) {
	t.Helper()
	harness.Eventually(t, func() error {
		output, err := r.Command(t.Context(), "kubectl", "get", "node", r.Node(node).Name, "--request-timeout=5s",
			"-o", `jsonpath={.status.conditions[?(@.type=="Ready")].status}`).Output()
		if err == nil && string(output) != "Unknown" {
			return fmt.Errorf("Ready is %s", output)
		}
		return err
	})
}

// joinAsTold runs the line that `node --new` prints, as its user would.
func (r rig) joinAsTold(t *testing.T, node int, run *harness.Run) string {
	t.Helper()
	line := run.AwaitLine("kubeadm join")
	r.Shell(t, node, line+" --ignore-preflight-errors="+lab.JoinPreflightErrors)
	return line
}
