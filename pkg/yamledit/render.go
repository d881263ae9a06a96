package yamledit

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

const usualIndent = 2

// style is how a document is written, and so how new text in it is.
type style struct {
	json   bool
	indent int
}

func styleOf(root *yaml.Node) style {
	s := style{indent: usualIndent}
	s.json = isFlow(root) && len(root.Content) > 0 && root.Content[0].Style == yaml.DoubleQuotedStyle
	for key, child := range pairs(root) {
		if child.Kind == yaml.MappingNode && !isFlow(child) && child.Content[0].Column > key.Column {
			s.indent = child.Content[0].Column - key.Column
			break
		}
	}
	return s
}

var word = regexp.MustCompile(`^[\w/][\w./=-]*$`)

// isWord reports whether a text is a string wherever it stands, with or without quotes.
func isWord(text string) bool {
	if !word.MatchString(text) {
		return false
	}
	node := yaml.Node{Kind: yaml.ScalarNode, Value: text}
	node.Tag = node.ShortTag()
	return scalarShape(&node) == String
}

// quote writes a string in the way that JSON and YAML share.
func quote(text string) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // Every string can be encoded.

	// JSON leaves these control characters bare, and YAML does not allow that.
	var escaped strings.Builder
	for _, r := range strings.TrimSuffix(quoted.String(), "\n") {
		if r >= 0x7F && r <= 0x9F {
			fmt.Fprintf(&escaped, `\u%04x`, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}

// Flow writes a value on one line, with every string in quotes.
func (v *Value) Flow() string { return style{json: true}.flow(v) }

func (s style) key(name string) string { return s.scalar(NewString(name)) }

// scalar returns a scalar value as text. It keeps the quotes that a value was written with, where it can.
func (s style) scalar(v *Value) string {
	switch {
	case v.Is(Null):
		return "null"
	case v.Is(Bare):
		return v.Text
	case s.json || !isWord(v.Text) || v.node != nil && v.node.Style&yaml.DoubleQuotedStyle != 0:
		return quote(v.Text)
	case v.node != nil && v.node.Style&yaml.SingleQuotedStyle != 0:
		return "'" + v.Text + "'"
	}
	return v.Text
}

func (s style) flow(v *Value) string {
	var parts []string
	for _, e := range v.Entries {
		parts = append(parts, s.flowEntry(e))
	}
	for _, item := range v.Items {
		parts = append(parts, s.flow(item))
	}
	switch {
	case v.Is(Map):
		return "{" + strings.Join(parts, ", ") + "}"
	case v.Is(List):
		return "[" + strings.Join(parts, ", ") + "]"
	}
	return s.scalar(v)
}

func (s style) flowEntry(e *Entry) string { return s.key(e.Key) + ": " + s.flow(e.Value) }

// block returns the lines of a value, not indented.
func (s style) block(v *Value, commentsOf func(*Entry) comments) []string {
	if len(v.Entries)+len(v.Items) == 0 {
		return []string{s.flow(v)}
	}
	var lines []string
	for _, e := range v.Entries {
		c := commentsOf(e)
		lines = append(lines, c.above...)
		if len(e.Value.Entries)+len(e.Value.Items) == 0 {
			lines = append(lines, s.flowEntry(e)+c.beside)
			continue
		}
		lines = append(lines, s.key(e.Key)+":"+c.beside)
		for _, line := range s.block(e.Value, commentsOf) {
			lines = append(lines, strings.Repeat(" ", s.indent)+line)
		}
	}
	for _, item := range v.Items {
		prefix := "- "
		for _, line := range s.block(item, commentsOf) {
			lines, prefix = append(lines, prefix+line), "  "
		}
	}
	return lines
}
