package main

import (
	"io"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/screen"
)

type outcome string

const (
	outcomeBlocked   outcome = "blocked"
	outcomeUnchanged outcome = "unchanged"
	outcomePlanned   outcome = "planned"
	outcomeSucceeded outcome = "succeeded"
	outcomeFailed    outcome = "failed"
)

// report is what a changing command has to show.
type report struct {
	kind string
	// cluster says where the command works.
	cluster  string
	outcome  outcome
	proposal *operation.Proposal
	// done are the steps of the proposals that led to this one.
	done []operation.Step
}

// untouched begins the error for a proposal that is not carried out.
func (r *report) untouched() error {
	if len(r.done) > 0 {
		return errStopped
	}
	return errBlocked
}

// resultDocument is the format of -o json|yaml. Fields may be added, but never changed or removed.
type resultDocument struct {
	documentHeader
	Outcome  outcome        `json:"outcome"`
	Error    string         `json:"error,omitempty"`
	Findings check.Findings `json:"findings"`
	Steps    []stepDocument `json:"steps"`
	Details  any            `json:"details,omitempty"`
}

type stepDocument struct {
	Node        string `json:"node,omitempty"`
	Description string `json:"description"`
	CommitPoint bool   `json:"commitPoint,omitempty"`
}

func (r *report) printResult(out io.Writer, format string, failure error) error {
	if format == "" {
		if r.proposal.Conclusion != nil {
			screen.Of(out).Lines(r.proposal.Conclusion()...)
		}
		return nil
	}
	document := resultDocument{
		documentHeader: headerOf(r.kind), Outcome: r.outcome,
		Findings: append(check.Findings{}, r.proposal.Findings...),
		Steps:    []stepDocument{},
		Details:  r.proposal.Details,
	}
	if failure != nil {
		document.Error = failure.Error()
	}
	for _, step := range slices.Concat(r.done, r.proposal.Plan.Steps()) {
		document.Steps = append(document.Steps, stepDocument{
			Node: step.Node, Description: step.Description, CommitPoint: step.Commit,
		})
	}
	return printDocument(out, format, document)
}
