// Package screen shows plans, findings, progress and errors to people.
// A terminal gets wrapped text, colour and live rows; a pipe gets plain lines, whole.
package screen

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/fatih/color"
	"golang.org/x/term"
)

// Screen is a stream that a person may be reading.
type Screen struct {
	Out io.Writer
	// Width and Height are a terminal's. A Width of 0 turns wrapping off.
	Width, Height int
	// Live allows rows that are redrawn in place.
	Live, Colour bool
}

// Of looks at the stream, and at NO_COLOR and TERM.
func Of(out io.Writer) Screen {
	s := Screen{Out: out}
	if file, isFile := out.(*os.File); isFile && IsTerminal(out) {
		s.Width, s.Height, _ = term.GetSize(int(file.Fd())) // without a size, nothing is wrapped
		s.Live = os.Getenv("TERM") != "dumb"
		s.Colour = s.Live && os.Getenv("NO_COLOR") == ""
	}
	return s
}

// IsTerminal takes a reader or a writer.
func IsTerminal(stream any) bool {
	file, isFile := stream.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

func (s Screen) paint(text string, attribute color.Attribute) string {
	if !s.Colour || text == "" {
		return text
	}
	style := color.New(attribute)
	style.EnableColor()
	return style.Sprint(text)
}

// Lines prints sentences. An indented one is a command to copy, and stays whole.
func (s Screen) Lines(lines ...string) {
	for _, line := range lines {
		if !strings.HasPrefix(line, " ") {
			line = s.hang("", "", line)
		}
		fmt.Fprintln(s.Out, line)
	}
}

// Diffs prints unified diffs.
func (s Screen) Diffs(diffs ...string) {
	const headerLines = 2
	for _, diff := range diffs {
		for i, line := range strings.Split(strings.TrimSuffix(diff, "\n"), "\n") {
			if i < headerLines {
				line = s.paint(line, color.Bold)
			}
			fmt.Fprintln(s.Out, s.paintDiff(line))
		}
	}
}

var diffColours = map[byte]color.Attribute{'-': color.FgRed, '+': color.FgGreen, '@': color.FgCyan}

func (s Screen) paintDiff(line string) string {
	if colour, changed := diffColours[(line + " ")[0]]; changed {
		return s.paint(line, colour)
	}
	return line
}
