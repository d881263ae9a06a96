package configfile

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/template"
	"github.com/cpjoin/cpjoin/pkg/yamledit"
)

// maxHostDepth bounds the strings and here-documents that a document may be inside.
const maxHostDepth = 8

var (
	yamlExtensions  = []string{".yaml", ".yml", ".json"}
	otherExtensions = []string{"", ".conf", ".cfg", ".config"}
	// A string in source code has escapes and delimiters that are not read here, so it is never edited.
	sourceExtensions = strings.Fields(".go .py .js .mjs .ts .java .kt .groovy .cs .rs .c .cc .cpp .php .bzl .star")

	directiveMarks = []string{"{{", "{%", "{#", "<%", "%{"}

	startsAsMap = regexp.MustCompile(`\A(\s*#.*\n)*\s*(---|%YAML|\{|["']?[a-zA-Z]+["']? *:)`)
	declaration = regexp.MustCompile(`(?m)^ *apiVersion|"apiVersion"`)
)

func extension(name string) string { return strings.ToLower(filepath.Ext(name)) }

// hasDirectives reports whether a text is a script, or has template syntax that can keep it from being YAML.
func hasDirectives(text string) bool {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "$") || !strings.HasPrefix(line, "#") &&
			slices.ContainsFunc(directiveMarks, func(mark string) bool { return strings.Contains(line, mark) }) {
			return true
		}
	}
	return strings.HasPrefix(text, "#!")
}

// isOwnFile reports whether a text is meant to be YAML as it stands, so that it is at fault if it is not.
func isOwnFile(name, text string) bool {
	scan := scanText(text)
	switch {
	case hasDirectives(text), scan.oldLine > 0 && !scan.declared:
		return false
	case slices.Contains(otherExtensions, extension(name)):
		return !scan.declared || startsAsMap.MatchString(text) && declaration.MatchString(text)
	}
	return slices.Contains(yamlExtensions, extension(name))
}

// unreadSpan is the rows of a span that are in none of its bodies, and why they are not YAML, if they should be.
type unreadSpan struct {
	rows   []template.Row
	reason *Error
}

// migrateSpan converts a span if it is YAML, and then the block strings and here-documents in it.
// Only an error in a span that is strictly YAML is the file's fault.
func (m *migration) migrateSpan(span template.Span, depth int, strict bool) error {
	bodies, own := span.Bodies()
	if depth > maxHostDepth || slices.Contains(sourceExtensions, extension(m.name)) {
		m.unread = append(m.unread, unreadSpan{rows: span.Rows})
		return nil
	}
	if slices.ContainsFunc(bodies, func(body template.Span) bool { return body.HereDocument }) {
		m.unread, strict = append(m.unread, unreadSpan{rows: own}), false
	} else if views, err := span.Views(); err != nil && strict {
		return err
	} else if err != nil {
		m.unread = append(m.unread, unreadSpan{own, inFile(m.name, err)})
	} else if err := m.migrateViews(span, views, depth); err != nil {
		located := inFile(m.name, err)
		located.Template = located.Template || !strict
		return located
	}

	var converted *template.Span
	for _, body := range bodies {
		declared := scanText(m.original(body.Rows)).declared
		if !declared && converted != nil {
			if err := m.checkFragment(*converted, body); err != nil {
				return err
			}
		}
		if !declared || m.settled[body.Rows[0].Number] {
			continue
		}
		stamped, edits, stored := m.stamped, len(m.edits), body.Key == kubeadm.ClusterConfigKey
		err := m.migrateSpan(body, depth+1, strict && stored)
		if err == nil && m.stamped > stamped && !m.readOnly {
			converted = &body
			err = cmp.Or(m.checkLaterCommands(own, body), m.checkQuotes(own, body, m.edits[edits:]))
		}
		if err != nil && stored {
			return inData(body.Key, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (m *migration) migrateViews(span template.Span, views []*template.View, depth int) error {
	m.span, m.hosted = span, depth+m.quoting > 0
	defer func() { m.view = nil }()
	for _, m.view = range views {
		if err := m.convertStream(m.view.Wanted); err != nil {
			located := inFile(m.name, err)
			located.Line = m.view.Number(located.Line)
			return located
		}
	}
	if m.readOnly {
		return nil
	}
	edits, err := span.Rewrite(views)
	m.edits = append(m.edits, edits...)
	if err != nil && !span.IsPlain() {
		located := inFile(m.name, err)
		return templateAt(located.Line, "%s", located.Message)
	}
	return err
}

// migrateString converts the documents in a quoted string, which is how JSON holds them.
func (m *migration) migrateString(v *value, key string) error {
	if !strings.Contains(v.Text, "kind") || !scanText(v.Text).declared || m.quoting >= maxHostDepth {
		return nil
	}
	inner := migration{readOnly: m.readOnly, quoting: m.quoting + 1}
	text, err := inner.run(v.Text)
	if err != nil {
		located := inFile(m.name, err)
		located.Line = v.Line()
		if key == kubeadm.ClusterConfigKey {
			return inData(key, located)
		}
		located.Template = true
		return located
	}
	for _, w := range inner.warnings {
		m.add(Warning{Line: v.Line(), Message: w.Message, BadField: w.BadField})
	}
	for _, cluster := range inner.clusters {
		cluster.Line, cluster.YAML = m.view.Number(v.Line()), m.text.Restore(cluster.YAML)
		m.clusters = append(m.clusters, cluster)
	}
	m.found, m.stillOld, m.dump = m.found || inner.found, m.stillOld || inner.stillOld, m.dump || inner.dump
	m.settle(v)
	v.Text = text
	return nil
}

func inData(key string, err error) error {
	located := inFile("", err)
	located.Message = "in data." + key + ": " + located.Message
	return located
}

// settle notes that an old apiVersion on the lines of a written value has been dealt with.
func (m *migration) settle(v *value) {
	last := v.Line()
	if !v.Is(yamledit.Null) {
		last = m.view.LastLine(v)
	}
	for line := v.Line(); line <= last; line++ {
		m.settled[m.view.Number(line)] = true
	}
}

// original is the text of some rows, with its placeholders, and a line for each row.
func (m *migration) original(rows []template.Row) string {
	var text strings.Builder
	for _, row := range rows {
		text.WriteString(strings.ReplaceAll(m.text.Restore(row.Text), "\n", " ") + "\n")
	}
	return text.String()
}
