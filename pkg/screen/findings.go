package screen

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/fatih/color"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// nameLike matches all that may be a node's name, or a longer name that contains one.
var nameLike = regexp.MustCompile(`[a-z0-9]([a-z0-9.-]*[a-z0-9])?`)

// alikeFindings groups those that differ only in their node's name, which reads NODE in a group of several.
func alikeFindings(findings check.Findings) []operation.Group[check.Finding] {
	var alike operation.Alike[check.Finding]
	for _, f := range findings {
		general := anyNode(f)
		alike.Add(f.Node, fmt.Sprint(f.Node == "", f.Severity, f.Check, general.Problem, general.Cure), f)
	}
	for i, group := range alike.Groups {
		if len(group.Nodes) > 1 {
			alike.Groups[i].Value = anyNode(group.Value)
		}
	}
	return alike.Groups
}

func anyNode(f check.Finding) check.Finding {
	replace := func(name string) string {
		if name == f.Node {
			return "NODE"
		}
		return name
	}
	f.Problem = nameLike.ReplaceAllStringFunc(f.Problem, replace)
	f.Cure = nameLike.ReplaceAllStringFunc(f.Cure, replace)
	return f
}

// Blocking counts the blocking findings as they are shown, in words.
func Blocking(findings check.Findings) string {
	count := 0
	for _, group := range alikeFindings(findings) {
		if group.Value.Severity == check.Blocking {
			count++
		}
	}
	return operation.Plural(count, "blocking finding")
}

// Findings prints each finding once for nodes that are alike. verbose names all of those.
func (s Screen) Findings(findings check.Findings, verbose bool) {
	fmt.Fprint(s.Out, s.findings(findings, verbose))
}

func (s Screen) findings(findings check.Findings, verbose bool) string {
	var text strings.Builder
	for _, group := range alikeFindings(findings) {
		f, colour := group.Value, color.FgYellow
		if f.Severity == check.Blocking {
			colour = color.FgRed
		}
		subject := "[" + strings.TrimSuffix(string(f.Check)+":"+f.Node, ":") + "]"
		if len(group.Nodes) > 1 {
			subject = fmt.Sprintf("[%s] %s:", f.Check, names(group.Nodes, verbose))
		}
		fmt.Fprintln(&text, s.hang(s.paint(string(f.Severity), colour)+" ", "    ", subject+" "+f.Problem))
		fmt.Fprintln(&text, s.hang("    fix: ", "    ", f.Cure))
	}
	return text.String()
}

func names(nodes []string, all bool) string {
	if all {
		return strings.Join(nodes, ", ")
	}
	return operation.SomeOf(nodes)
}
