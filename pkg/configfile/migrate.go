// Package configfile migrates kubeadm's configuration to kubeadm.k8s.io/v1beta4, in its own files and in the
// templates, scripts and other programs' files that hold it. It needs no cluster, network or kubeadm.
//
// The rules here change plain values. The package template finds the documents, and yamledit edits their text.
package configfile

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cpjoin/cpjoin/pkg/template"
	"github.com/cpjoin/cpjoin/pkg/yamledit"
)

// MaxSize is the largest input, in bytes, that Migrate accepts: twice what a ConfigMap can hold.
const MaxSize = 2 << 20

type (
	value = yamledit.Value
	entry = yamledit.Entry
)

// Result is a migrated file.
type Result struct {
	// Output is the migrated file, in UTF-8. It is the input if that holds no kubeadm document.
	Output []byte
	// Changed reports whether Output differs from the input.
	Changed bool
	// Found reports whether the input holds a kubeadm document.
	Found bool
	// StillOld reports that Output keeps an old apiVersion, on a document that kubeadm ignores.
	StillOld bool
	// Pin is set if the file was converted, but is for a version that cannot use the result.
	Pin *Pin
	// Warnings are in the order of their lines, which are those of the input.
	Warnings []Warning
}

// Migrate converts every kubeadm document in input, or none.
// The name appears in warnings and errors, and is never opened. Any error is an *Error.
func Migrate(name string, input []byte) (Result, error) {
	m := migration{name: name}
	text, migrated, err := m.runFile(input)
	if err != nil {
		return Result{}, err
	}
	result := Result{Output: input, Found: m.found, StillOld: m.stillOld, Warnings: m.warnings}
	if m.found {
		result.Output = []byte(migrated)
		if bytes.HasPrefix(input, []byte(byteOrderMark)) {
			result.Output = []byte(byteOrderMark + migrated)
		}
	}
	result.Changed = !bytes.Equal(result.Output, input)
	if migrated != text {
		result.Pin = findPin(text, m.dump)
	}
	return result, nil
}

// migration is one pass over a file, or over a quoted string in one.
type migration struct {
	name     string
	readOnly bool
	// quoting counts the quoted strings that the text is in.
	quoting int

	text *template.Text
	// span and view are being converted. hosted is set if the span is not a file of its own.
	span   template.Span
	view   *template.View
	hosted bool

	edits    []yamledit.Edit
	warnings []Warning
	clusters []Cluster
	// settled holds the lines whose old apiVersion has been dealt with.
	settled map[int]bool
	// unread holds the spans that mention kubeadm, but are not YAML.
	unread []unreadSpan
	// oldLines and currentKinds are by kind, for the documents of templates and hosts.
	oldLines     map[string]int
	currentKinds map[string]bool
	// stamped counts the documents whose apiVersion was changed.
	stamped int
	// found reports a kubeadm document, and dump a cluster's ConfigMap kubeadm-config.
	found, stillOld, dump bool
}

func (m *migration) runFile(input []byte) (text, migrated string, err error) {
	text = Text(input)
	isUTF16 := bytes.HasPrefix(input, []byte("\xFF\xFE")) || bytes.HasPrefix(input, []byte("\xFE\xFF"))
	switch {
	case len(input) > MaxSize:
		err = errorAt(0, "larger than 2 MiB, far more than any kubeadm configuration")
	case strings.Contains(text, "\x00"):
		err = errorAt(0, "not text, or UTF-16 without a byte-order mark; save the file as UTF-8")
	case isUTF16 && strings.Contains(text, "\uFFFD"):
		err = errorAt(0, "broken UTF-16; save the file as UTF-8")
	default:
		migrated, err = m.run(text)
	}
	if err != nil {
		located := inFile(m.name, err)
		located.Template = located.Template || !isOwnFile(m.name, text)
		return "", "", located
	}
	if m.found && isUTF16 {
		m.warn(0, "the file is UTF-16, which kubeadm cannot read; the result is UTF-8")
	} else if m.found && !utf8.ValidString(text) {
		m.warn(0, "a comment is not UTF-8, which kubeadm cannot read; save the file as UTF-8 before use")
	}

	// Each view of a template warns again.
	seen := map[Warning]bool{}
	m.warnings = slices.DeleteFunc(m.warnings, func(w Warning) (repeated bool) {
		repeated, seen[w] = seen[w], true
		return repeated
	})
	for i := range m.warnings {
		m.warnings[i].File = m.name
	}
	slices.SortStableFunc(m.warnings, func(a, b Warning) int { return cmp.Compare(a.Line, b.Line) })
	return text, migrated, nil
}

// run migrates a text. Its messages have the placeholders back.
func (m *migration) run(text string) (string, error) {
	// Edits are simpler if every line has a break, so a missing last one is lent.
	lent := yamledit.MissingBreak(text)
	var err error
	m.text, err = template.Read(text + lent)
	if err != nil {
		return "", err
	}
	m.settled, m.oldLines, m.currentKinds = map[int]bool{}, map[string]int{}, map[string]bool{}
	err = m.migrateSpan(m.text.Whole(), 0, isOwnFile(m.name, text))
	if err == nil && !m.readOnly {
		err = m.checkLeftovers()
	}
	if err != nil {
		located := inFile(m.name, err)
		located.Message = m.text.Restore(located.Message)
		return "", located
	}
	if len(m.edits) == 0 {
		return text, nil
	}
	migrated, applied := m.text.Apply(m.edits)
	if !applied {
		return "", yamledit.Uneditable(1)
	}
	// A block string that has become last needs its break.
	if lent != "" && !needsBreak(text, lent) && needsBreak(strings.TrimSuffix(migrated, lent), lent) {
		return migrated, nil
	}
	return strings.TrimSuffix(migrated, lent), nil
}

// needsBreak reports whether a text is YAML that would mean something else with a final line break.
func needsBreak(text, lineBreak string) bool {
	stream, err := yamledit.Parse(text)
	return err == nil && !yamledit.Means(text+lineBreak, stream.Roots())
}
