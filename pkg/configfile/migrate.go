// Package configfile migrates kubeadm configuration files to kubeadm.k8s.io/v1beta4 with the smallest
// edit: lines that need no change stay byte for byte. It needs no cluster, network or kubeadm.
//
// A file is parsed into plain values, the conversion rules rewrite those values, and a patcher edits the
// original text to match. The result is parsed again and refused unless it holds exactly those values.
package configfile

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
)

// MaxSize is the largest input, in bytes, that Migrate accepts.
const MaxSize = 16 << 20

// Result is a migrated file.
type Result struct {
	// Output is the migrated file, in the encoding of the input.
	Output []byte
	// Changed reports whether Output differs from the input.
	Changed bool
	// Found reports whether the input holds a kubeadm document.
	Found bool
	// Warnings are in the order of their lines, which are those of the input.
	Warnings []Warning
}

// Migrate converts every kubeadm document in input, including those in a ConfigMap or a List.
// The name appears in warnings and errors, and is never opened. Any error is an *Error.
func Migrate(name string, input []byte) (Result, error) {
	if len(input) > MaxSize {
		return Result{}, &Error{File: name, Message: "larger than 16 MiB, far more than any kubeadm configuration"}
	}
	text, encoding := decode(input)
	if !bytes.Equal(encoding.encode(text), input) {
		return Result{}, &Error{File: name, Message: "broken UTF-16; save the file as UTF-8"}
	}

	m := migration{}
	plain, restoreMarks := hideInnerMarks(text)
	migrated, err := m.run(plain)
	migrated = restoreMarks(migrated)
	if err == nil && migrated != text {
		err = checkTemplateBlocks(text)
	}
	if err != nil {
		err = m.reconsiderAsTemplate(name, text, err)
		if err != nil {
			return Result{}, inFile(name, err)
		}
		migrated = text
	}
	if m.found {
		m.checkEncoding(text, encoding)
	}

	for i := range m.warnings {
		m.warnings[i].File = name
	}
	slices.SortStableFunc(m.warnings, func(a, b Warning) int { return cmp.Compare(a.Line, b.Line) })
	return Result{
		Output:   encoding.encode(migrated),
		Changed:  migrated != text,
		Found:    m.found,
		Warnings: slices.Compact(m.warnings),
	}, nil
}

// migration is one pass over one YAML stream.
type migration struct {
	warnings []Warning
	// found reports that the stream held a kubeadm document.
	found bool
	// embedded is set for a stream inside a ConfigMap.
	embedded bool
}

func (m *migration) run(text string) (string, error) {
	documents, err := parse(text)
	if err != nil {
		return "", err
	}
	wanted := make([]*value, len(documents))
	for i, document := range documents {
		wanted[i] = document.root.clone()
	}
	if err := m.convertStream(wanted); err != nil {
		return "", err
	}
	if m.found {
		m.checkSeparators(text, documents)
	}
	return rewrite(text, documents, wanted)
}

func inFile(name string, err error) *Error {
	var located *Error
	if !errors.As(err, &located) {
		located = &Error{Message: err.Error()}
	}
	located.File = name
	return located
}
