package yamledit

import (
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// The parser says only where a node starts. This file finds its other parts.

func isFlow(node *yaml.Node) bool { return node.Style&yaml.FlowStyle != 0 }

func isQuoted(node *yaml.Node) bool {
	return node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0
}

func isBlockScalar(node *yaml.Node) bool {
	return node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0
}

// isEmpty reports whether a node has no text but, at most, an anchor and a tag.
func isEmpty(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.Value == "" && !isQuoted(node) && !isBlockScalar(node)
}

// isOmitted reports whether a node has no text at all.
func isOmitted(node *yaml.Node) bool {
	return isEmpty(node) && node.Anchor == "" && node.Style&yaml.TaggedStyle == 0
}

// lastLeaf is the last thing written in a block collection.
func lastLeaf(node *yaml.Node) *yaml.Node {
	for len(node.Content) > 0 && !isFlow(node) {
		node = node.Content[len(node.Content)-1]
	}
	return node
}

// afterProperties is the end of a node's anchor and tag, or its start if it has neither.
func (s *source) afterProperties(node *yaml.Node) int {
	offset := s.start(node)
	anchor, tag := node.Anchor != "", node.Style&yaml.TaggedStyle != 0
	for anchor || tag {
		offset = s.nextToken(offset)
		if anchor && s.at(offset) == '&' {
			anchor, offset = false, offset+1+len(node.Anchor)
			continue
		}
		length := strings.IndexFunc(s.text[offset:], isSpace)
		if !tag || length < 0 {
			break
		}
		tag, offset = false, offset+length
	}
	return offset
}

// contentStart is the offset of a node's own text.
func (s *source) contentStart(node *yaml.Node) int {
	if isEmpty(node) {
		return s.afterProperties(node)
	}
	return s.nextToken(s.afterProperties(node))
}

// end is the offset after the last character of a node.
func (s *source) end(node *yaml.Node) int {
	start := s.contentStart(node)
	switch {
	case node.Kind == yaml.AliasNode:
		return start + 1 + len(node.Value)
	case node.Kind != yaml.ScalarNode:
		return s.collectionEnd(node, start)
	case isQuoted(node):
		return s.quotedEnd(start)
	case isBlockScalar(node):
		header := s.lineAt(start)
		return s.lineAt(s.passCharacters(header.end, node.Value)).end
	}
	return s.passCharacters(start, node.Value)
}

// passCharacters passes the text of an unquoted scalar, which differs from its value only in white space.
func (s *source) passCharacters(offset int, value string) int {
	for _, r := range value {
		for found := isSpace(r); !found && offset < len(s.text); {
			next, size := utf8.DecodeRuneInString(s.text[offset:])
			found, offset = !isSpace(next), offset+size
		}
	}
	return offset
}

func (s *source) quotedEnd(start int) int {
	quote := s.at(start)
	for offset := start + 1; offset < len(s.text); offset++ {
		switch c := s.text[offset]; {
		case quote == '"' && c == '\\', quote == '\'' && c == quote && s.at(offset+1) == quote:
			offset++
		case c == quote:
			return offset + 1
		}
	}
	return len(s.text)
}

func (s *source) collectionEnd(node *yaml.Node, start int) int {
	end := start + 1
	switch last := len(node.Content) - 1; {
	case last >= 0 && node.Kind == yaml.MappingNode:
		end = s.entryEnd(node.Content[last-1], node.Content[last])
	case last >= 0:
		end = s.end(node.Content[last])
	}
	// A pair in a flow list, as in [a: b], is a flow map without brackets.
	if !isFlow(node) || s.at(start) != '{' && s.at(start) != '[' {
		return end
	}
	end = s.nextToken(end)
	if s.at(end) == ',' {
		end = s.nextToken(end + 1)
	}
	return min(end+1, len(s.text))
}

// afterColon is the offset after the colon that follows a key. A flow map may leave the colon out.
func (s *source) afterColon(key *yaml.Node) (offset int, found bool) {
	end := s.end(key)
	if next := s.nextToken(end); s.at(next) == ':' {
		return next + 1, true
	}
	return end, false
}

func (s *source) entryEnd(key, value *yaml.Node) int {
	if isOmitted(value) {
		end, _ := s.afterColon(key)
		return end
	}
	return s.end(value)
}

// commentsAbove is the index of the first of the comment lines directly above a key and level with it.
func (s *source) commentsAbove(key *yaml.Node, floor int) int {
	first := key.Line - 1
	for first > 0 && s.startsLine(s.start(key)) {
		above := s.lines[first-1]
		if above.start < floor || above.indent != key.Column-1 || !strings.HasPrefix(s.content(above), "#") {
			break
		}
		first--
	}
	return first
}
