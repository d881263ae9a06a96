package upgrade

import (
	"context"
	"slices"

	"github.com/cpjoin/cpjoin/internal/redact"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// Diffs is the details of a diff's -o json|yaml.
type Diffs struct {
	From  string     `json:"from,omitempty"`
	To    string     `json:"to,omitempty"`
	Diffs []FileDiff `json:"diffs"`
}

// FileDiff is a unified diff of one file, without secrets.
type FileDiff struct {
	Node string `json:"node"`
	Path string `json:"path"`
	Diff string `json:"diff"`
}

// Diff compares the control-plane nodes' files with those that the upgrade would leave. The proposal has no plan.
func Diff(ctx context.Context, session *operation.Session, options Options) (*operation.Proposal, *Diffs, error) {
	options.ControlPlaneOnly, options.DiscardEdits = true, !options.KeepEdits
	j := newJob(session, options)
	j.onlyLooks = true
	proposal, err := j.propose(ctx, j.observe, j.survey, j.chooseHops, j.stage, j.design)
	if err != nil {
		return nil, nil, err
	}
	diffs := &Diffs{From: j.result.From, To: j.result.To, Diffs: []FileDiff{}}
	for _, n := range where(j.nodes, func(n *node) bool { return n.designed }) {
		for _, path := range n.renderedPaths() {
			before, after := string(n.files[path].Data), string(n.final[path].Data)
			if before == after {
				continue
			}
			diff := redact.Diff(n.Name+":"+path, before, after)
			if diff == "" {
				diff = "--- " + n.Name + ":" + path + "\n+++ " + n.Name + ":" + path + "\n(only hidden values differ)\n"
			}
			diffs.Diffs = append(diffs.Diffs, FileDiff{Node: n.Name, Path: path, Diff: diff})
		}
	}
	if !slices.ContainsFunc(j.chosenNodes(), func(n *node) bool { return !n.designed }) && len(j.hops) > 0 {
		// What would stop the upgrade does not stop a look at it.
		for i := range proposal.Findings {
			proposal.Findings[i].Severity = check.Warning
		}
	}
	proposal.Details, proposal.Differs = diffs, len(diffs.Diffs) > 0
	return proposal, diffs, nil
}
