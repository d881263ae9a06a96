package configfile

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/template"
	"github.com/cpjoin/cpjoin/pkg/yamledit"
)

// checkPlaceholders refuses an old document in which a placeholder may print fields that need converting.
// In a document that says v1beta4, the author has seen to them.
func (m *migration) checkPlaceholders(config *value) error {
	if version := config.Find("apiVersion"); !m.view.CanMove(version.Value, version.Line(), kindLine(config)) {
		return templateAt(version.Line(),
			"a condition chooses the apiVersion; keep only the branch for v1beta4 once no older Kubernetes needs this")
	}
	paths := oldPaths(config.TextAt("kind"))
	for _, path := range paths {
		if e := m.hidingEntry(config, path); e != nil {
			return opaque(e.Line(), strings.TrimSpace(m.view.Row(e.Line()).Text))
		}
	}
	for _, e := range m.expansionsIn(config) {
		if !printsOnlyOtherFields(e.text, paths) && slices.ContainsFunc(paths, func(path []string) bool {
			shared := min(len(path), len(e.owner))
			return slices.Equal(path[:shared], e.owner[:shared])
		}) {
			return opaque(e.line, strings.TrimSpace(m.view.Row(e.line).Text))
		}
	}
	return nil
}

// expansion is a line of placeholders, and the path of the field that it prints into.
type expansion struct {
	line  int
	text  string
	owner []string
}

func (m *migration) expansionsIn(config *value) (found []expansion) {
	for line := config.Line() + 1; line <= len(m.span.Rows); line++ {
		row := m.view.Row(line)
		if strings.HasPrefix(row.Text, "---") {
			break
		}
		if !m.view.Expands(line) {
			continue
		}
		text := m.text.Restore(row.Text)
		if indent := printedIndent(row, text); indent >= 0 {
			found = append(found, expansion{line, strings.TrimSpace(text), ownerOf(config, line, indent)})
		}
	}
	return found
}

func opaque(line int, text string) error {
	return templateAt(line, "`%s` may print arguments or timeouts, which cannot be converted unseen; make it print "+
		"each argument as `- name: NAME` and `value: VALUE`, and no old timeout; then set apiVersion to v1beta4, "+
		"and run this again for the rest", text)
}

var indentFilter = regexp.MustCompile(`\b(n?)indent[ (]+(?:width=)?(\d+)`)

// hidingEntry returns an entry on the way to an old field, or in it, whose placeholder is more than a name or a value.
func (m *migration) hidingEntry(v *value, path []string) *entry {
	for _, e := range v.Fields() {
		rest, generated := template.IsPlaceholder(e.Key)
		if len(path) == 0 {
			// Before a name, a placeholder may be the "#" that turns the argument off.
			if generated && (rest == "" && e.Value.IsUnset() || rest != "" && !strings.ContainsAny(rest[:1], "-._")) ||
				indentFilter.MatchString(m.text.Restore(e.Value.Text)) || m.printsEntry(e.Value.Text) {
				return e
			}
			continue
		}
		isTimeout := strings.HasPrefix(e.Key, "timeout")
		if generated || e.Key == path[0] && !isTimeout && template.HasPlaceholder(e.Value.Text) {
			return e
		}
	}
	if len(path) == 0 {
		return nil
	}
	return m.hidingEntry(v.Get(path[0]), path[1:])
}

var escapedEntry = regexp.MustCompile(`\\n +[\w-]+: `)

// printsEntry reports whether a placeholder in a value spells out a line break and a further entry.
func (m *migration) printsEntry(masked string) bool {
	return !escapedEntry.MatchString(masked) && escapedEntry.MatchString(m.text.Restore(masked))
}

// printedIndent is the column at which an expansion prints. It is negative if that is outside the span.
func printedIndent(row template.Row, text string) int {
	match := indentFilter.FindStringSubmatch(text)
	if match == nil {
		return yamledit.Indent(text)
	}
	width, _ := strconv.Atoi(match[2]) // One that overflows is as wide as can be.
	if match[1] == "" && yamledit.Indent(text) > 0 {
		return yamledit.Indent(text)
	}
	return width - row.Margin()
}

// ownerOf returns the path of the field that an expansion prints into.
// One without indentation may bring its own, and so continues a list or fills an empty key above it.
func ownerOf(v *value, line, indent int) (path []string) {
	depth := 0
	for {
		next := slices.IndexFunc(v.Entries, func(e *entry) bool { return e.Line() > line })
		if next < 0 {
			next = len(v.Entries)
		}
		if next == 0 {
			return path[:depth]
		}
		above := v.Entries[next-1]
		path, v = append(path, above.Key), above.Value
		open := v.IsUnset() || v.Is(yamledit.List)
		if indent > above.Indent() || open && (indent == 0 || indent == above.Indent()) {
			depth = len(path)
		}
	}
}

var printedKey = regexp.MustCompile(`([a-zA-Z][\w-]*): `)

// printsOnlyOtherFields reports whether an expansion spells its keys out, as a one-line condition does, and all are
// fields that stay as they are.
func printsOnlyOtherFields(text string, old [][]string) bool {
	keys := printedKey.FindAllStringSubmatch(text, -1)
	return len(keys) > 0 && !slices.ContainsFunc(keys, func(key []string) bool {
		return !slices.ContainsFunc(placesByName()[fold(key[1])], func(p place) bool {
			return p.path == key[1] || strings.HasSuffix(p.path, "."+key[1])
		}) || slices.ContainsFunc(old, func(path []string) bool { return slices.Contains(path, key[1]) })
	})
}
