package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/operation"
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
	kind     string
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

func (r *report) printPlan(out io.Writer) {
	for _, section := range r.proposal.Summary {
		fmt.Fprintf(out, "\n%s\n", section.Title)
		for _, line := range section.Lines {
			fmt.Fprintf(out, "  %s\n", line)
		}
	}
	steps := r.proposal.Plan.Steps()
	if len(steps) == 0 {
		return
	}
	fmt.Fprint(out, "\nSteps\n")
	for i, step := range steps {
		note := ""
		if step.Commit {
			note = " (no undo from here)"
		}
		fmt.Fprintf(out, "  %2d. %s%s\n", i+1, step, note)
	}
	fmt.Fprintln(out)
}

func printFindings(out io.Writer, findings check.Findings) {
	for i, finding := range findings {
		if i == 0 && finding.Severity == check.Blocking {
			fmt.Fprintln(out)
		}
		subject := string(finding.Check)
		if finding.Node != "" {
			subject += ":" + finding.Node
		}
		fmt.Fprintf(out, "%s [%s] %s\n    cure: %s\n\n",
			finding.Severity, subject, strings.ReplaceAll(finding.Problem, "\n", "\n    "), finding.Cure)
	}
}

func (r *report) printResult(out io.Writer, format string, failure error) error {
	if format == "" {
		if r.proposal.Conclusion != nil {
			for _, line := range r.proposal.Conclusion() {
				fmt.Fprintln(out, line)
			}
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

func plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}
