package yamledit

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"
)

// Edit replaces text[Start:End].
type Edit struct {
	Start, End int
	Text       string
}

// Extent is how much of its file a text is.
type Extent int

const (
	// Whole is a text that has all of its lines.
	Whole Extent = iota
	// Partial is one branch of a template, whose edits must suit the others too. So new blocks do not take their
	// indentation from the rest, and a block map that loses its last entry is null, in the wanted value too, not {}.
	Partial
)

// Edits returns what should make the documents mean what is wanted, given a text that ends with a line break.
// The caller checks the result with Means.
func (s *Stream) Edits(wanted []*Value, extent Extent) []Edit {
	var p *patcher
	for i, d := range s.documents {
		if !wanted[i].Dropped && Equal(d.root, wanted[i]) {
			continue
		}
		if p == nil {
			p = newPatcher(s.located())
			p.extent = extent
		}
		if wanted[i].Dropped {
			p.dropDocument(s.documents, wanted, i)
		} else {
			p.patchDocument(d.node, wanted[i])
		}
	}
	if p == nil {
		return nil
	}
	p.finishMoves()
	return p.edits
}

// Rewrite returns the text, edited until its documents mean what is wanted.
func (s *Stream) Rewrite(wanted []*Value) (string, error) {
	lent := MissingBreak(s.text)
	result, applied := Apply(s.text+lent, s.Edits(wanted, Whole))
	switch trimmed := strings.TrimSuffix(result, lent); {
	case applied && Means(trimmed, wanted):
		return trimmed, nil
	case applied && Means(result, wanted): // A block scalar that has become last may need its break.
		return result, nil
	}
	return "", Uneditable(1)
}

// MissingBreak is the line break that a text's last line lacks, or "".
func MissingBreak(text string) string {
	switch last, _ := utf8.DecodeLastRuneInString(text); {
	case isBreak(last):
		return ""
	case strings.Contains(text, "\r\n"):
		return "\r\n"
	}
	return "\n"
}

// Apply returns the text with the edits made, or false if they overlap. Insertions at one offset keep their order.
func Apply(text string, edits []Edit) (string, bool) {
	slices.SortStableFunc(edits, func(a, b Edit) int {
		return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.End, b.End))
	})
	var result strings.Builder
	done := 0
	for _, e := range edits {
		if e.Start < done || e.End < e.Start || e.End > len(text) {
			return "", false
		}
		result.WriteString(text[done:e.Start])
		result.WriteString(e.Text)
		done = e.End
	}
	result.WriteString(text[done:])
	return result.String(), true
}

// Means is the safety net: it reports whether an edited text holds exactly the wanted documents.
func Means(text string, wanted []*Value) bool {
	kept := slices.DeleteFunc(slices.Clone(wanted), func(v *Value) bool { return v.Dropped })
	stream, err := parse(text, 0) // An edit may take a text past the limit on inputs.
	return err == nil &&
		slices.EqualFunc(stream.documents, kept, func(d document, v *Value) bool { return Equal(d.root, v) })
}
