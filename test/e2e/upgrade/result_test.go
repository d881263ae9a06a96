//go:build e2e && linux

package upgrade

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/test/harness"
)

// result is a run, and the documented part of its -o json.
type result struct {
	run *harness.Run

	Kind, Outcome, Error string
	Findings             []finding
	Steps                []struct{ Node, Description string }
	Details              struct {
		From, To, Snapshot string
		Nodes              []nodeResult
		Diffs              []fileDiff
	}
}

type finding struct{ Check, Severity, Node, Problem, Cure string }

type nodeResult struct {
	Name, Role, Kubelet, Kubeadm, APIServer, Etcd, Status string
	OutageSeconds                                         float64
}

type fileDiff struct{ Node, Path, Diff string }

// command is the arguments of an upgrade subcommand, aimed at the target.
func (r rig) command(subcommand string, flags ...string) []string {
	return append([]string{"upgrade", subcommand, r.target, r.source}, flags...)
}

// upgrade runs a subcommand, and stops the test unless it ends with that status.
func (r rig) upgrade(t *testing.T, exitCode int, subcommand string, flags ...string) result {
	t.Helper()
	got := result{run: r.Plugin(t, append(r.command(subcommand, flags...), "-o", "json")...)}
	got.run.Decode(&got)
	t.Logf("upgrade %s %s: %s %s", subcommand, strings.Join(flags, " "), got.Outcome, got.Error)
	for _, found := range got.Findings {
		t.Logf("%+v", found)
	}
	got.run.Exits(exitCode)
	if got.run.PeakMemory > memoryLimit {
		t.Errorf("the plugin took %d MB of memory", got.run.PeakMemory/1e6)
	}
	return got
}

func (r rig) apply(t *testing.T, exitCode int, flags ...string) result {
	t.Helper()
	return r.upgrade(t, exitCode, "apply", append([]string{"--yes"}, flags...)...)
}

// expect compares the outcome and the nodes' statuses with text such as "succeeded n1=upgraded n2=skipped".
func (r result) expect(t *testing.T, want string) {
	t.Helper()
	var statuses []string
	for _, node := range r.Details.Nodes {
		statuses = append(statuses, node.Name+"="+node.Status)
	}
	slices.Sort(statuses)
	if got := r.Outcome + " " + strings.Join(statuses, " "); got != want {
		t.Errorf("the result is %q, want %q", got, want)
	}
}

func (r result) expectOutcome(t *testing.T, want string) {
	t.Helper()
	if r.Outcome != want {
		t.Errorf("the outcome is %q, want %q", r.Outcome, want)
	}
}

// expectFinding looks for a finding that has a cure, has those of want's check, severity and node that are set,
// and holds each text in its problem or its cure.
func (r result) expectFinding(t *testing.T, want finding, texts ...string) {
	t.Helper()
	if !slices.ContainsFunc(r.Findings, func(got finding) bool {
		matches := func(got, want string) bool { return want == "" || got == want }
		lacking := slices.ContainsFunc(texts, func(text string) bool {
			return !strings.Contains(got.Problem+"\n"+got.Cure, text)
		})
		return matches(got.Check, want.Check) && matches(got.Severity, want.Severity) && matches(got.Node, want.Node) &&
			got.Cure != "" && !lacking
	}) {
		t.Errorf("no finding like %+v that says %q", want, texts)
	}
}

func (r result) expectSnapshot(t *testing.T) {
	t.Helper()
	if info, err := os.Stat(r.Details.Snapshot); err != nil || info.Size() == 0 || info.Mode().Perm() != 0o600 {
		t.Errorf("the snapshot %q is missing, empty or not private (%v)", r.Details.Snapshot, err)
	}
}
