package operation

import (
	"fmt"
	"strings"
	"text/tabwriter"
)

// Fact is a row of the summary with which a plan ends.
type Fact struct {
	Label string
	Lines []string
}

// Section is a titled part of a plan.
type Section struct {
	Title string
	Lines []string
	// Verbose, if set, takes the place of Lines under --verbose. A section with nothing to show is left out.
	Verbose []string
	// Verbatim lines, such as those of a table or a diff, are never wrapped.
	Verbatim bool
}

// Addf adds a line.
func (s *Section) Addf(format string, args ...any) {
	s.Lines = append(s.Lines, fmt.Sprintf(format, args...))
}

// OnlyVerbose returns the sections as ones that only --verbose shows.
func OnlyVerbose(sections ...Section) (hidden []Section) {
	for _, s := range sections {
		s.Lines, s.Verbose = nil, s.Lines
		hidden = append(hidden, s)
	}
	return hidden
}

// Table is a section of rows whose cells, which tabs divide, are aligned.
func Table(title string, rows []string) Section {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, strings.Join(rows, "\n"))
	_ = table.Flush() // a strings.Builder takes all
	section := Section{Title: title, Verbatim: true}
	for line := range strings.Lines(text.String()) {
		section.Lines = append(section.Lines, strings.TrimSpace(line))
	}
	return section
}

// DiffSection shows the lines of a unified diff: those that change, and under --verbose their context too.
func DiffSection(title string, lines []string) Section {
	section := Section{Title: title, Verbose: lines, Verbatim: true}
	for _, line := range lines {
		if !strings.HasPrefix(line, " ") && !strings.HasPrefix(line, "@@") {
			section.Lines = append(section.Lines, line)
		}
	}
	return section
}

// NodeTable is a Table whose rows, after the heading, begin with a node's name. Nodes that are alike share a row.
func NodeTable(title string, rows []string) Section {
	const mostRows, namesWidth = 6, 16
	var alike Alike[string]
	for _, row := range rows[1:] {
		name, rest, _ := strings.Cut(row, "\t")
		alike.Add(name, rest, rest)
	}
	short, omitted := []string{rows[0]}, 0
	for i, group := range alike.Groups {
		names := strings.Join(group.Nodes, ", ")
		if len(names) > namesWidth && len(group.Nodes) > 1 {
			names = fmt.Sprintf("%s +%d", group.Nodes[0], len(group.Nodes)-1)
		}
		if i < mostRows {
			short = append(short, names+"\t"+group.Value)
		} else {
			omitted += len(group.Nodes)
		}
	}
	section := Table(title, short)
	if omitted > 0 {
		section.Addf("and %d more, which --verbose lists", omitted)
	}
	section.Verbose = Table(title, rows).Lines
	return section
}

// SomeOf names as many as fit a line, and counts the rest. It names at least three, so a usual control plane whole.
func SomeOf(names []string) string {
	const fewest, width = 3, 40
	shown, length := 0, 0
	for shown < len(names) && (shown < fewest || length+len(names[shown]) <= width || shown == len(names)-1) {
		length += len(names[shown]) + len(", ")
		shown++
	}
	if shown == len(names) {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

// And joins names as a sentence does.
func And(names []string) string {
	if len(names) < 2 {
		return strings.Join(names, "")
	}
	return strings.Join(names[:len(names)-1], ", ") + " and " + names[len(names)-1]
}

// Plural is a count with its noun.
func Plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}
