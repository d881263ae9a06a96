package operation

import (
	"fmt"
	"strings"
	"text/tabwriter"
)

// Section is a titled part of a plan.
type Section struct {
	Title string
	Lines []string
}

// Addf adds a line.
func (s *Section) Addf(format string, args ...any) {
	s.Lines = append(s.Lines, fmt.Sprintf(format, args...))
}

// Table is a section of rows whose cells, which tabs divide, are aligned.
func Table(title string, rows []string) Section {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, strings.Join(rows, "\n"))
	_ = table.Flush() // a strings.Builder takes all
	section := Section{Title: title}
	for line := range strings.Lines(text.String()) {
		section.Lines = append(section.Lines, strings.TrimSpace(line))
	}
	return section
}

// SomeOf names as many as fit a line, and counts the rest.
func SomeOf(names []string) string {
	const shown = 20
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
