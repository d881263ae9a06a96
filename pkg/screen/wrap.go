package screen

import (
	"regexp"
	"strings"

	"github.com/acarl005/stripansi"
	"github.com/mattn/go-runewidth"
)

// word matches the space before a word, and the word. A command in backticks is part of one word.
var word = regexp.MustCompile("( *)((?:`[^`]*`|[^ ])+)")

func cells(text string) int { return runewidth.StringWidth(stripansi.Strip(text)) }

// hang puts first before the text, and indent before each further line of it. It breaks lines only between words, so a
// path or a command that is too long for a line overflows, and can still be copied.
func (s Screen) hang(first, indent, text string) string {
	var lines []string
	for paragraph := range strings.SplitSeq(text, "\n") {
		// A wrapped log line stays within its own indentation.
		inner := indent + paragraph[:len(paragraph)-len(strings.TrimLeft(paragraph, " "))]
		line := first
		for i, match := range word.FindAllStringSubmatch(paragraph, -1) {
			if i > 0 && s.Width > 0 && cells(line+match[0]) > s.Width {
				lines, line = append(lines, line), inner+match[2]
			} else {
				line += match[0]
			}
		}
		lines, first = append(lines, strings.TrimRight(line, " ")), indent
	}
	return strings.Join(lines, "\n")
}

// labelled puts the label in a column of that width, and the text beside it.
func (s Screen) labelled(label string, column int, text string) string {
	return s.hang(label+strings.Repeat(" ", max(column-cells(label), 1)), strings.Repeat(" ", column), text)
}
