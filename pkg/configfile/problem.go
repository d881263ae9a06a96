package configfile

import "fmt"

// Error says why a file cannot be migrated.
type Error struct {
	File string
	// Line counts from 1, and is 0 when the error is about the whole file.
	Line    int
	Message string
	// Template is set when the file is not at fault: it is a template, a script or another
	// program's configuration, and the old kubeadm document in it has to be migrated by hand.
	Template bool

	// unparsable marks text that is not YAML, which a template is allowed to be.
	unparsable bool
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

func (m *migration) warn(line int, format string, args ...any) {
	m.warnings = append(m.warnings, Warning{Line: line, Message: fmt.Sprintf(format, args...)})
}

func (m *migration) badField(line int, format string, args ...any) {
	m.warnings = append(m.warnings, Warning{Line: line, Message: fmt.Sprintf(format, args...), BadField: true})
}
