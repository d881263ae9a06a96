package configfile

import (
	"errors"
	"fmt"

	"github.com/cpjoin/cpjoin/pkg/yamledit"
)

// Error says why a file cannot be migrated.
type Error struct {
	File string
	// Line counts from 1, and is 0 when the error is about the whole file.
	Line    int
	Message string
	// Template is set when the file is not broken YAML of kubeadm's own: it is a template, a script or another
	// program's file, which needs an edit by hand and is no reason to leave other files alone.
	Template bool
}

func (e *Error) Error() string { return locate(e.File, e.Line, e.Message) }

// Warning is something that the owner of a file should look at.
type Warning struct {
	File string
	// Line counts from 1, and is 0 when the warning is about the whole file.
	Line    int
	Message string
	// BadField is set for a field that is unknown, misplaced or of the wrong shape. The field is kept.
	BadField bool
}

func (w Warning) String() string { return locate(w.File, w.Line, w.Message) }

func locate(file string, line int, message string) string {
	if line == 0 {
		return file + ": " + message
	}
	return fmt.Sprintf("%s:%d: %s", file, line, message)
}

func errorAt(line int, format string, args ...any) *Error {
	return &Error{Line: line, Message: fmt.Sprintf(format, args...)}
}

func templateAt(line int, format string, args ...any) *Error {
	return &Error{Line: line, Message: fmt.Sprintf(format, args...), Template: true}
}

// inFile makes an *Error of any error.
func inFile(name string, err error) *Error {
	var located *Error
	if !errors.As(err, &located) {
		located = &Error{Message: err.Error()}
	}
	if failure := (*yamledit.Error)(nil); errors.As(err, &failure) {
		located.Line = failure.Line
	}
	located.File = name
	return located
}

func (m *migration) warn(line int, format string, args ...any) {
	m.add(Warning{Line: line, Message: fmt.Sprintf(format, args...)})
}

func (m *migration) badField(line int, format string, args ...any) {
	m.add(Warning{Line: line, Message: fmt.Sprintf(format, args...), BadField: true})
}

// add notes a warning. While a view is being converted, its line is one of that view.
func (m *migration) add(w Warning) {
	if m.view != nil {
		w.Line, w.Message = m.view.Number(w.Line), m.text.Restore(w.Message)
	}
	m.warnings = append(m.warnings, w)
}
