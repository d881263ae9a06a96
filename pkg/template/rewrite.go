package template

import (
	"slices"
	"sort"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/yamledit"
)

// position is an offset in a row's text.
type position struct{ row, column int }

// change is an edit in terms of rows, which all views of a span share.
type change struct {
	from, to position
	text     string
}

// wholeRows reports whether a change replaces whole rows, or none, with whole lines.
func (c change) wholeRows() bool {
	return c.from.column == 0 && c.to.column == 0 && (c.text == "" || yamledit.MissingBreak(c.text) == "")
}

// owner is the row whose branch and margin a change takes. New lines belong to the row above them.
func (c change) owner() int {
	if c.wholeRows() && c.from == c.to {
		return max(0, c.from.row-1)
	}
	return c.from.row
}

// Rewrite returns the edits of the whole text that make each view of a span mean what it wants.
// Any error is a *yamledit.Error, with the lines of the original text.
func (s Span) Rewrite(views []*View) ([]yamledit.Edit, error) {
	changes, err := s.merge(views)
	if err != nil || len(changes) == 0 {
		return nil, err
	}
	if i := slices.IndexFunc(s.Rows, func(r Row) bool { return r.tangled }); i >= 0 {
		return nil, &yamledit.Error{Line: s.Rows[i].Number, Message: "it cannot be told where the template puts " +
			"this line; give each condition, loop and end a line of its own, without trimming the blanks after it"}
	}
	for _, v := range views {
		var edits []yamledit.Edit
		for _, c := range changes {
			if v.takes(s.Rows[c.owner()].within) {
				edits = append(edits, yamledit.Edit{Start: v.offset(c.from), End: v.offset(c.to), Text: c.text})
			}
		}
		if edited, applied := yamledit.Apply(v.text, edits); !applied || !yamledit.Means(edited, v.Wanted) {
			return nil, s.blame(v, changes)
		}
	}
	edits := make([]yamledit.Edit, len(changes))
	for i, c := range changes {
		edits[i] = s.edit(c)
	}
	return edits, nil
}

// merge returns the changes of all views, and those that several make only once.
func (s Span) merge(views []*View) ([]change, error) {
	extent := yamledit.Whole
	if !s.IsPlain() {
		extent = yamledit.Partial
	}
	var changes []change
	seen := map[change]bool{}
	for _, v := range views {
		earlier := len(changes)
		for _, e := range v.Edits(v.Wanted, extent) {
			c := change{v.position(e.Start), v.position(e.End), e.Text}
			if seen[c] || c.from == c.to && c.text == "" {
				continue
			}
			if !v.allows(c) {
				return nil, crossing(v.Number(c.from.row + 1))
			}
			changes = append(changes, c)
		}
		for _, c := range changes[earlier:] {
			seen[c] = true
		}
	}
	return changes, nil
}

func crossing(line int) error {
	return &yamledit.Error{Line: line, Message: "the edit that this line needs depends on the template's " +
		"conditions; make it by hand, and run this again for the rest"}
}

// blame names a change that is wrong for a view: one that it does not ask for, or else the first.
func (s Span) blame(v *View, changes []change) error {
	own, _ := s.merge([]*View{v})
	asked := map[change]bool{}
	for _, c := range own {
		asked[c] = true
	}
	for _, c := range changes {
		if !asked[c] && v.takes(s.Rows[c.owner()].within) {
			return crossing(v.Number(c.owner() + 1))
		}
	}
	return yamledit.Uneditable(v.Number(changes[0].owner() + 1))
}

func (v *View) position(offset int) position {
	row := max(0, sort.SearchInts(v.starts, offset+1)-1)
	return position{row, offset - v.starts[row]}
}

func (v *View) offset(p position) int { return v.starts[p.row] + p.column }

// allows reports whether a change touches only adjacent rows that are shown, leaves each annotation its entry,
// and stays inside the tags of a wrapped row.
func (v *View) allows(c change) bool {
	last := c.to.row
	if c.wholeRows() {
		last--
	}
	if last >= len(v.span.Rows) || c.from.row > c.to.row || c.wholeRows() && v.span.Rows[c.owner()].wrapped {
		return false
	}
	for i := c.from.row; i <= last; i++ {
		row := v.span.Rows[i]
		removed := (i > c.from.row || c.from.column <= yamledit.Indent(row.Text)) &&
			(i < c.to.row || c.to.column >= len(row.Text))
		apart := i > c.from.row && (v.span.Rows[i-1].next != row.start || v.span.Rows[i-1].wrapped)
		outside := row.wrapped && (i > c.from.row || c.from.column < yamledit.Indent(row.Text))
		if !v.shows(row) || row.annotated && removed || apart || outside {
			return false
		}
	}
	return true
}

// edit puts a change back at its place and indentation.
func (s Span) edit(c change) yamledit.Edit {
	owner := s.Rows[c.owner()]
	var text strings.Builder
	for line, lineBreak := range yamledit.Lines(c.text) {
		if line != "" && (text.Len() > 0 || c.wholeRows()) {
			text.WriteString(owner.margin)
		}
		text.WriteString(line + lineBreak)
	}
	if !c.wholeRows() {
		return yamledit.Edit{Start: s.offset(c.from), End: s.offset(c.to), Text: text.String()}
	}
	start := owner.start
	if c.owner() < c.from.row {
		start = owner.next
	}
	if c.from == c.to {
		return yamledit.Edit{Start: start, End: start, Text: text.String()}
	}
	return yamledit.Edit{Start: start, End: s.Rows[c.to.row-1].next, Text: text.String()}
}

func (s Span) offset(p position) int {
	row := s.Rows[p.row]
	return row.start + len(row.masked) - len(row.Text) + p.column
}
