package yamledit

import (
	"iter"
	"sort"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// runesPerMark bounds the walk from a mark to a column, so that a file of one long line stays cheap.
const runesPerMark = 64

// source finds byte offsets in a text that ends with a line break.
type source struct {
	text  string
	lines []sourceLine
	// marks holds the offset of every runesPerMark-th rune: the parser counts columns in runes.
	marks []int
}

type sourceLine struct {
	// The line's break is text[end:next].
	start, end, next int
	firstRune        int
	indent           int
}

func newSource(text string) *source {
	s := &source{text: text}
	start, firstRune, count := 0, 0, 0
	for offset, r := range text {
		if count%runesPerMark == 0 {
			s.marks = append(s.marks, offset)
		}
		count++
		if !isBreak(r) || r == '\r' && strings.HasPrefix(text[offset:], "\r\n") {
			continue
		}
		end, next := offset, offset+utf8.RuneLen(r)
		if r == '\n' && end > start && text[end-1] == '\r' {
			end--
		}
		s.lines = append(s.lines, sourceLine{start, end, next, firstRune, Indent(text[start:end])})
		start, firstRune = next, count
	}
	return s
}

// Lines yields each line of a text and its break, counting the breaks that the parser counts.
func Lines(text string) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for text != "" {
			end, size := strings.IndexFunc(text, isBreak), 0
			if end < 0 {
				end = len(text)
			} else if _, size = utf8.DecodeRuneInString(text[end:]); strings.HasPrefix(text[end:], "\r\n") {
				size = 2
			}
			if !yield(text[:end], text[end:end+size]) {
				return
			}
			text = text[end+size:]
		}
	}
}

func isBreak(r rune) bool {
	return r == '\n' || r == '\r' || r == '\u0085' || r == '\u2028' || r == '\u2029'
}

func isSpace(r rune) bool { return r == ' ' || r == '\t' || isBreak(r) }

// Indent is the number of blanks that a line starts with.
func Indent(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }

// start is the offset of a node, including its anchor and tag.
func (s *source) start(node *yaml.Node) int {
	if node.Line > len(s.lines) {
		return len(s.text)
	}
	index := s.lines[node.Line-1].firstRune + node.Column - 1
	offset := s.marks[min(index/runesPerMark, len(s.marks)-1)]
	for range index % runesPerMark {
		_, size := utf8.DecodeRuneInString(s.text[offset:])
		offset += size
	}
	return offset
}

// lineIndex is the index in lines of the line that holds an offset.
func (s *source) lineIndex(offset int) int {
	return sort.Search(len(s.lines)-1, func(i int) bool { return s.lines[i].next > offset })
}

func (s *source) lineAt(offset int) sourceLine { return s.lines[s.lineIndex(offset)] }

// content is a line without its indentation and its break.
func (s *source) content(line sourceLine) string { return s.text[line.start+line.indent : line.end] }

func (s *source) indentation(line sourceLine) string {
	return s.text[line.start : line.start+line.indent]
}

// lineBreak is the break to use for new lines beside an offset.
func (s *source) lineBreak(offset int) string {
	line := s.lineAt(offset)
	return s.text[line.end:line.next]
}

// startsLine reports whether only indentation comes before an offset.
func (s *source) startsLine(offset int) bool {
	line := s.lineAt(offset)
	return offset == line.start+line.indent
}

// at is the byte at an offset, or 0 outside the text.
func (s *source) at(offset int) byte {
	if offset < 0 || offset >= len(s.text) {
		return 0
	}
	return s.text[offset]
}

// skipBlanks passes spaces and tabs.
func (s *source) skipBlanks(offset int) int {
	for s.at(offset) == ' ' || s.at(offset) == '\t' {
		offset++
	}
	return offset
}

// backOverBlanks is the offset of the run of spaces and tabs that ends at an offset.
func (s *source) backOverBlanks(offset int) int {
	return len(strings.TrimRight(s.text[:offset], " \t"))
}

// nextToken passes white space and comments.
func (s *source) nextToken(offset int) int {
	for offset < len(s.text) {
		switch r, size := utf8.DecodeRuneInString(s.text[offset:]); {
		case r == '#':
			offset = s.lineAt(offset).next
		case isSpace(r):
			offset += size
		default:
			return offset
		}
	}
	return len(s.text)
}

// commentAfter returns the comment that directly follows an offset, with the blanks before it, or "".
func (s *source) commentAfter(offset int) string {
	if s.at(s.skipBlanks(offset)) != '#' {
		return ""
	}
	return s.text[offset:s.lineAt(offset).end]
}
