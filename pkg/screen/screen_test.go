package screen

import (
	"slices"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

func TestDiffLinesAreColouredOnlyOnATerminal(t *testing.T) {
	const diff = "--- a\n+++ b\n@@ -1 +1 @@\n-old\n+new\n same\n"
	var plain, coloured strings.Builder
	Screen{Out: &plain}.Diffs(diff)
	Screen{Out: &coloured, Colour: true}.Diffs(diff)
	if plain.String() != diff {
		t.Errorf("a pipe got %q", plain.String())
	}
	if want := "\x1b[31m-old\x1b[0m\n\x1b[32m+new\x1b[0m\n same\n"; !strings.HasSuffix(coloured.String(), want) {
		t.Errorf("a terminal got %q", coloured.String())
	}
}

func TestWrappingKeepsPathsAndCommandsWhole(t *testing.T) {
	const text = "see /etc/kubernetes/manifests/kube-apiserver.yaml and then run `kubectl cpjoin certs renew`, twice"
	want := "> see\n  /etc/kubernetes/manifests/kube-apiserver.yaml\n  and then run\n  `kubectl cpjoin certs renew`,\n  twice"
	if got := (Screen{Width: 20}).hang("> ", "  ", text); got != want {
		t.Errorf("got:\n%s", got)
	}
	if got := (Screen{}).hang("", "  ", text); got != text {
		t.Errorf("a pipe got:\n%s", got)
	}
}

func TestFindingsOfAlikeNodesAreShownOnce(t *testing.T) {
	full := func(node, free string) check.Findings {
		return check.DiskSpace.Warn(node, node+" has "+free+" free, unlike n10", "clean "+node)
	}
	got := Screen{}.findings(slices.Concat(full("n1", "1 MB"), full("n2", "2 MB"), full("n3", "1 MB")), false)
	want := "warning [free-disk] n1, n3: NODE has 1 MB free, unlike n10\n    fix: clean NODE\n" +
		"warning [free-disk:n2] n2 has 2 MB free, unlike n10\n    fix: clean n2\n"
	if got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestManyWarningsNeverPushTheSummaryOffTheScreen(t *testing.T) {
	proposal := &operation.Proposal{Change: "a change", Plan: operation.Plan{operation.InOrder(operation.Step{})}}
	for _, problem := range strings.Split("abcdefghijklmnop", "") {
		proposal.Findings = append(proposal.Findings, check.DiskSpace.Warn("", problem, "mend it")...)
	}
	var text strings.Builder
	terminal := Screen{Out: &text, Width: 80, Height: 24}
	terminal.Plan(Review{Proposal: proposal, Cluster: "prod"}, terminal)
	lines := strings.Split(text.String(), "\n")
	visible := strings.Join(lines[len(lines)-terminal.Height:], "\n")
	if !strings.Contains(visible, "prod") || !strings.Contains(visible, "see above: free-disk") ||
		strings.Count(text.String(), "fix:") != len(proposal.Findings) {
		t.Errorf("got:\n%s", text.String())
	}
}
