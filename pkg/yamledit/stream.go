// Package yamledit changes what a YAML or JSON text means with the smallest edit: lines that need no change stay
// byte for byte.
//
// A text is parsed into plain values, the caller changes a copy of them, and a patcher edits the original text to
// match. The result is parsed again, and refused unless it holds exactly those values.
package yamledit

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

// Stream is a parsed text.
type Stream struct {
	// Size is an upper bound of the number of values.
	Size int

	text      string
	documents []document
	// source is made when it is first needed.
	source *source
}

type document struct {
	node *yaml.Node
	root *Value
}

// Roots returns a copy of each document's value, for the caller to change.
func (s *Stream) Roots() []*Value {
	roots := make([]*Value, len(s.documents))
	for i, d := range s.documents {
		roots[i] = d.root.Clone()
	}
	return roots
}

// LastLine is the line on which a written value ends.
func (s *Stream) LastLine(v *Value) int { return s.located().lineIndex(s.located().end(v.node)-1) + 1 }

func (s *Stream) located() *source {
	if s.source == nil {
		// Edits are simpler if every line has a break, so a missing last one is lent.
		s.source = newSource(s.text + MissingBreak(s.text))
	}
	return s.source
}

// Error says why a text cannot be read or edited.
type Error struct {
	// Line counts from 1, and is 0 when the error is about the whole text.
	Line    int
	Message string
	// FirstLine is set for a duplicate key, to the line that has it first.
	FirstLine int
}

func (e *Error) Error() string {
	if e.FirstLine > 0 {
		return fmt.Sprintf("%s, first set on line %d; remove one of them", e.Message, e.FirstLine)
	}
	return e.Message
}

func errorAt(line int, format string, args ...any) *Error {
	return &Error{Line: line, Message: fmt.Sprintf(format, args...)}
}

// Uneditable is the error for an edit that would not mean what is wanted.
func Uneditable(line int) *Error {
	return errorAt(line, "the YAML from here on is laid out in a way that cannot be edited safely; "+
		"write the fields to migrate as plain \"key: value\" lines, and please report this file")
}
