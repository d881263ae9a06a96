// Package check turns what was observed into findings. Every function in it is pure.
package check

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Severity says whether a finding stops a command.
type Severity string

// The severities.
const (
	Blocking Severity = "blocking"
	Warning  Severity = "warning"
	// Waived is a blocking finding that the user chose to ignore.
	Waived Severity = "waived"
)

// Finding is one thing that is wrong, and what to do about it.
type Finding struct {
	Check    Name     `json:"check"`
	Severity Severity `json:"severity"`
	// Node names the node concerned, and is empty for a finding about the whole cluster.
	Node    string `json:"node,omitempty"`
	Problem string `json:"problem"`
	Cure    string `json:"cure"`
}

// Findings is a list in which order does not matter.
type Findings []Finding

// Block makes a finding that stops the command.
func (n Name) Block(node, problem, cure string) Findings {
	return Findings{{Check: n, Severity: Blocking, Node: node, Problem: problem, Cure: cure}}
}

// Warn makes a finding that is only reported.
func (n Name) Warn(node, problem, cure string) Findings {
	return Findings{{Check: n, Severity: Warning, Node: node, Problem: problem, Cure: cure}}
}

// Blocking counts the findings that stop the command.
func (f Findings) Blocking() int {
	count := 0
	for _, finding := range f {
		if finding.Severity == Blocking {
			count++
		}
	}
	return count
}

// Waivers is the parsed --ignore-checks.
type Waivers []waiver

type waiver struct {
	check Name
	node  string
}

// ParseWaivers reads values of the form NAME or NAME:NODE.
func ParseWaivers(values []string) (Waivers, error) {
	var waivers Waivers
	for _, value := range values {
		name, node, _ := strings.Cut(strings.TrimSpace(value), ":")
		switch can, known := waivable[Name(name)]; {
		case !known:
			return nil, fmt.Errorf("there is no check named %q; these can be ignored: %s",
				name, strings.Join(WaivableNames(), ", "))
		case !can:
			return nil, fmt.Errorf(
				"check %q cannot be ignored; docs/checks.md marks those that can", name)
		}
		waivers = append(waivers, waiver{Name(name), node})
	}
	return waivers, nil
}

// WaivableNames lists what --ignore-checks takes.
func WaivableNames() []string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(waivable)) {
		if waivable[name] {
			names = append(names, string(name))
		}
	}
	return names
}

// Apply marks the waived findings, fits the cures to an installer, drops repeats, and sorts the worst first.
func (w Waivers) Apply(findings Findings) Findings {
	result := slices.Clone(findings)
	withInstallerCures(result)
	for i, finding := range result {
		if finding.Severity == Blocking &&
			(slices.Contains(w, waiver{finding.Check, ""}) || slices.Contains(w, waiver{finding.Check, finding.Node})) {
			result[i].Severity = Waived
		}
	}
	slices.SortFunc(result, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Severity, b.Severity), cmp.Compare(a.Node, b.Node), cmp.Compare(a.Check, b.Check),
			cmp.Compare(a.Problem, b.Problem))
	})
	return slices.Compact(result)
}

// AsWarnings returns the findings with none that stops the command.
func (f Findings) AsWarnings() Findings {
	warnings := slices.Clone(f)
	for i := range warnings {
		warnings[i].Severity = Warning
	}
	return warnings
}

// Err gives the findings that block as an error, for those that come only while a plan runs.
func (f Findings) Err() (err error) {
	for _, finding := range f {
		if finding.Severity == Blocking {
			err = errors.Join(err, fmt.Errorf("[%s] %s; %s", finding.Check, finding.Problem, finding.Cure))
		}
	}
	return err
}
