// Package template edits YAML that is kept in a template, a script or another file's string, without rendering it.
//
// It knows no one template language. A placeholder is masked by a word, and a line that only steers is hidden.
// A Span is a run of lines that may be YAML, and a View is a span with one branch of each condition taken, which
// is plain YAML. Each view is edited alone, and the edits are made only if they are right in every view.
package template

import (
	"errors"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/yamledit"
)

const (
	maxLines   = 200_000
	maxNesting = 100

	byteOrderMark = "\uFEFF"
)

// Role is what a line is for.
type Role int

const (
	// Content is text for the output, perhaps with placeholders in it.
	Content Role = iota
	// Control is a condition, a loop, an assignment or a template's comment, and prints nothing.
	Control
	// Expansion has nothing but placeholders, and so may print any number of lines.
	Expansion
)

// Line is a line of a masked text. A tag that spans lines makes them one.
type Line struct {
	// Number is that of its first line in the original text.
	Number int
	Role   Role

	// masked starts at the offset start. The next line starts at next, after the break and any byte-order mark.
	// If the line is wrapped, masked lacks the tags at its ends, and start suits only what follows the indentation.
	masked, lineBreak string
	start, next       int
	wrapped           bool
	// branch is the one that the content is in, or else the one that is open at the end of the line, or nil.
	branch *branch
	// tangled marks a line whose place in the output cannot be told.
	tangled bool
	// assigns marks a line that may set a variable, and annotated one that the line above it applies to.
	assigns, annotated bool
}

// block is a condition or a loop. A loop counts as a condition: its body is there or not.
type block struct {
	parent   *branch
	opener   *Line
	branches int
	// exhaustive is set if one of the branches is always taken.
	exhaustive bool
}

type branch struct {
	*block
	index int
}

// Text is a text with its tags masked.
type Text struct {
	tagTable
	masked string
	lines  []*Line
}

// Read masks a text that ends with a line break, and finds its conditions and loops.
func Read(text string) (*Text, error) {
	if max(strings.Count(text, "\n"), strings.Count(text, "\r")) > maxLines {
		return nil, errors.New("has more than 200,000 lines, far more than any kubeadm configuration")
	}
	t := &Text{}
	text, err := t.mask(text)
	if err != nil {
		return nil, err
	}
	var masked strings.Builder
	r := reader{tagTable: &t.tagTable}
	number := 1
	for content, lineBreak := range yamledit.Lines(text) {
		// Joining files leaves a mark after "---". kubeadm reads past it, but it would be part of the first key.
		if n := len(t.lines); n > 0 && strings.HasPrefix(t.lines[n-1].masked, "---") &&
			strings.HasPrefix(content, byteOrderMark) {
			content, t.lines[n-1].next = content[len(byteOrderMark):], masked.Len()+len(byteOrderMark)
			masked.WriteString(byteOrderMark)
		}
		line := &Line{Number: number, masked: content, lineBreak: lineBreak, start: masked.Len()}
		written := r.read(line)
		masked.WriteString(written + lineBreak)
		line.next = masked.Len()
		t.lines = append(t.lines, line)
		number += 1 + strings.Count(t.Restore(written), "\n")
	}
	for _, unclosed := range r.open {
		unclosed.opener.tangled = true
	}
	t.masked = masked.String()
	return t, nil
}

// Apply returns the original text with the edits of its spans made, or false if they overlap.
func (t *Text) Apply(edits []yamledit.Edit) (string, bool) {
	edited, applied := yamledit.Apply(t.masked, edits)
	return t.Restore(edited), applied
}
