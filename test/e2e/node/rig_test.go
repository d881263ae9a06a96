//go:build e2e && linux

package node

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cpjoin/cpjoin/test/harness"
)

// rig adds what the tests of `node` share.
type rig struct{ *harness.Rig }

// result is the documented part of -o json that the tests read.
type result struct {
	Outcome  string
	Findings []finding
	Steps    []struct{ Node, Description string }
	Details  struct {
		Snapshot string
		Nodes    []struct{ Name, Status, APIEndpoint string }
	}
}

type finding struct{ Check, Severity, Node, Problem, Cure string }

// expectBlocked runs the command for real,
// and expects it to stop on each "CHECK[:NODE]" with a problem that holds the given text.
func (r rig) expectBlocked(t *testing.T, want map[string]string, args ...string) {
	t.Helper()
	var got result
	r.Plugin(t, append([]string{"node", "--yes", "-o", "json"}, args...)...).Exits(1).Decode(&got)
	if got.Outcome != "blocked" {
		t.Fatalf("outcome %q, want blocked", got.Outcome)
	}
	for subject, text := range want {
		check, node, _ := strings.Cut(strings.TrimRight(subject, "+"), ":")
		if !slices.ContainsFunc(got.Findings, func(f finding) bool {
			return f.Check == check && f.Node == node && f.Severity == "blocking" &&
				strings.Contains(f.Problem, text) && f.Cure != ""
		}) {
			t.Errorf("no blocking finding %s that says %q", subject, text)
		}
	}
}

// until runs a script on a node now, and another when the test ends.
func (r rig) until(t *testing.T, node int, now, afterwards string) {
	t.Helper()
	t.Cleanup(func() { r.Shell(t, node, afterwards) })
	r.Shell(t, node, now)
}

func (r rig) address(node int, port uint16) string {
	return netip.AddrPortFrom(r.Node(node).Address, port).String()
}

func briefly(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func expectContains(t *testing.T, what, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%s lacks %q:\n%s", what, want, got)
		}
	}
}
