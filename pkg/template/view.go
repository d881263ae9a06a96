package template

import (
	"errors"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/yamledit"
)

// maxParsed bounds the bytes that are parsed to find the views of one span.
const maxParsed = 8 << 20

// choice takes one branch, or none, of every block: the one that is picked, or else the first or the last.
type choice struct {
	picks map[*block]int
	last  bool
}

// reaching makes a choice that takes a branch.
func reaching(b *branch, last bool) choice {
	c := choice{picks: map[*block]int{}, last: last}
	for ; b != nil; b = b.parent {
		c.picks[b.block] = b.index
	}
	return c
}

func (c choice) takes(b *branch) bool {
	for ; b != nil; b = b.parent {
		index, picked := c.picks[b.block]
		if !picked && c.last {
			index = b.branches
			if b.exhaustive {
				index--
			}
		}
		if index != b.index {
			return false
		}
	}
	return true
}

// isIn reports whether a branch is another, or inside it. Every branch is inside nil.
func (b *branch) isIn(outer *branch) bool {
	for ; b != outer; b = b.parent {
		if b == nil {
			return false
		}
	}
	return true
}

// View is a span as plain YAML. It has a line for each row, which is empty if the row is not shown.
// Its methods take the lines that its values report.
type View struct {
	*yamledit.Stream
	// Wanted starts as a copy of the documents. Rewrite gives the span the changes that are made to it.
	Wanted []*yamledit.Value

	span Span
	choice
	text string
	// starts has the offset of each line, and of the end.
	starts []int
}

// Row returns the row of a line.
func (v *View) Row(line int) Row { return v.span.Rows[max(1, min(line, len(v.span.Rows)))-1] }

// Number is the number in the original text of a line. Line 0 stands for none.
func (v *View) Number(line int) int {
	if line == 0 {
		return 0
	}
	return v.Row(line).Number
}

// Expands reports whether a line is an expansion on this view's branches, and so prints what the view does not show.
func (v *View) Expands(line int) bool {
	return v.Row(line).Role == Expansion && v.takes(v.Row(line).within)
}

// CanMove reports whether a value means the same beside another line: it is printed whenever that line is, and
// a placeholder in it sees the same variables.
func (v *View) CanMove(value *yamledit.Value, from, to int) bool {
	if !HasPlaceholder(value.Text) {
		return v.Row(to).within.isIn(v.Row(from).within)
	}
	between := v.span.Rows[min(from, to)-1 : max(from, to)]
	return v.Row(from).within == v.Row(to).within &&
		!slices.ContainsFunc(between, func(r Row) bool { return r.assigns })
}

func (v *View) shows(row Row) bool { return row.Role == Content && v.takes(row.within) }

// Branches reports whether a span has conditions or loops of its own.
func (s Span) Branches() bool {
	return slices.ContainsFunc(s.Rows, func(r Row) bool { return r.Role != Control && r.within != s.base })
}

// IsPlain reports whether every row of a span is printed once, as a line.
func (s Span) IsPlain() bool {
	return !s.Branches() && !slices.ContainsFunc(s.Rows, func(r Row) bool { return r.Role != Content })
}

// Views parses a span in enough ways to show every row, each time with as much else as YAML allows, and with
// every block also left out. Any error is a *yamledit.Error, with the lines of the original text.
func (s Span) Views() ([]*View, error) {
	search := viewSearch{span: s}
	branches, hasBlocks := s.branches()
	for i, b := range branches {
		shown := slices.ContainsFunc(search.views, func(v *View) bool { return v.takes(b) })
		if i == 0 || !shown {
			// Where the widest view fails, the narrowest may do.
			if err := search.addWidest(b); err != nil && (!s.Branches() || search.add(reaching(b, true)) != nil) {
				return nil, search.located(err)
			}
		}
		if hasBlocks[b] {
			_ = search.add(reaching(b, true)) // Its conditions may never all be false.
		}
		if search.exhausted() {
			return nil, &yamledit.Error{Message: "has far more conditions than any kubeadm configuration"}
		}
	}
	return search.views, nil
}

// branches returns the span's own branch and those that its rows are in, and which of them hold blocks.
func (s Span) branches() (all []*branch, hasBlocks map[*branch]bool) {
	all, hasBlocks = []*branch{s.base}, map[*branch]bool{}
	seen := map[*branch]bool{s.base: true}
	for _, row := range s.Rows {
		if row.Role != Expansion && !row.IsYAML() {
			continue
		}
		for b := row.within; b != nil && !seen[b] && !s.base.isIn(b); b = b.parent {
			all, seen[b], hasBlocks[b.parent] = append(all, b), true, true
		}
	}
	return all, hasBlocks
}

type viewSearch struct {
	span           Span
	views          []*View
	parsed, values int
}

func (s *viewSearch) exhausted() bool { return s.parsed > maxParsed || s.values > 4*yamledit.MaxValues }

func (s *viewSearch) add(c choice) *yamledit.Error {
	v := &View{span: s.span, choice: c}
	var text strings.Builder
	for _, row := range s.span.Rows {
		v.starts = append(v.starts, text.Len())
		if v.shows(row) {
			text.WriteString(row.Text)
		}
		text.WriteString(row.lineBreak)
	}
	v.text, v.starts = text.String(), append(v.starts, text.Len())
	s.parsed += len(v.text)
	stream, err := yamledit.Parse(v.text)
	if failure := (*yamledit.Error)(nil); errors.As(err, &failure) {
		return failure
	}
	v.Stream, v.Wanted = stream, stream.Roots()
	s.views, s.values = append(s.views, v), s.values+stream.Size
	return nil
}

// addWidest takes the first branch of every other block, but passes over those that clash, as two do that
// exclude each other and set the same key.
func (s *viewSearch) addWidest(b *branch) *yamledit.Error {
	c := reaching(b, false)
	for {
		err := s.add(c)
		if err == nil || s.exhausted() {
			return err
		}
		var clashing *branch
		for _, line := range []int{err.FirstLine, err.Line} {
			if line > 0 && line <= len(s.span.Rows) && !b.isIn(s.span.Rows[line-1].within) {
				clashing = s.span.Rows[line-1].within
			}
		}
		if !c.takes(clashing) || clashing == nil {
			return err
		}
		c.picks[clashing.block] = clashing.index + 1
	}
}

func (s *viewSearch) located(err *yamledit.Error) error {
	v := View{span: s.span}
	return &yamledit.Error{Line: v.Number(err.Line), Message: err.Message, FirstLine: v.Number(err.FirstLine)}
}
