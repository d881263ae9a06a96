package screen

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fatih/color"

	"github.com/cpjoin/cpjoin/pkg/operation"
)

// Review is a proposal as the user is asked to judge it.
type Review struct {
	*operation.Proposal
	// Cluster says where the plan would run.
	Cluster string
	// Verbose adds every step, and names every node.
	Verbose bool
}

// Plan prints the particulars and then the summary, and after it the findings on their own stream.
// So what matters most is right above the prompt. Findings that would push the summary off a terminal come before it.
func (s Screen) Plan(review Review, findingsTo Screen) {
	s.sections(review)
	facts, findings := summarise(review), findingsTo.findings(review.Findings, review.Verbose)
	const promptLines = 2
	if len(facts) > 0 && findings != "" && s.Height > 0 &&
		strings.Count(s.facts(facts)+findings, "\n")+promptLines > s.Height {
		fmt.Fprint(findingsTo.Out, "\n"+findings)
		facts, findings = append(facts, warningsFact(review)), ""
	}
	if len(facts) > 0 {
		fmt.Fprint(s.Out, "\n"+s.facts(facts))
	}
	if findings != "" && len(facts) == 0 {
		findings = "\n" + findings
	}
	fmt.Fprint(findingsTo.Out, findings)
	if findings != "" || len(facts) > 0 {
		fmt.Fprintln(findingsTo.Out)
	}
}

func (s Screen) sections(review Review) {
	sections := slices.Clone(review.Summary)
	steps := operation.Section{Title: "Steps"}
	for i, step := range review.Plan.Steps() {
		if steps.Addf("%2d. %s", i+1, step); step.Commit {
			steps.Lines[i] += " (no rollback from here)"
		}
	}
	for _, section := range append(sections, operation.OnlyVerbose(steps)...) {
		lines := section.Lines
		if review.Verbose && section.Verbose != nil {
			lines = section.Verbose
		}
		if len(lines) > 0 {
			fmt.Fprintf(s.Out, "\n%s\n", s.hang("", "", s.paint(section.Title, color.Bold)))
		}
		for _, line := range lines {
			if section.Verbatim {
				fmt.Fprintln(s.Out, "  "+s.paintDiff(line))
			} else {
				fmt.Fprintln(s.Out, s.hang("  ", "    ", line))
			}
		}
	}
}

func (s Screen) facts(facts []operation.Fact) string {
	column := 0
	for _, fact := range facts {
		column = max(column, len(fact.Label)+2)
	}
	var text strings.Builder
	for _, fact := range facts {
		fmt.Fprintln(&text, s.labelled(s.paint(fact.Label, color.Bold), column, strings.Join(fact.Lines, "\n")))
	}
	return text.String()
}

func warningsFact(review Review) operation.Fact {
	var checks []string
	for _, finding := range review.Findings {
		checks = append(checks, string(finding.Check))
	}
	slices.Sort(checks)
	line := "see above: " + strings.Join(slices.Compact(checks), ", ")
	return operation.Fact{Label: "Warnings", Lines: []string{line}}
}
