package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/briandowns/spinner"
	"golang.org/x/term"

	"github.com/cpjoin/cpjoin/pkg/operation"
)

// progress prints a line for each step as it ends. On a terminal, a live line below shows what is running.
type progress struct {
	out io.Writer
	// spinner draws the live line. It is nil unless out is a terminal that takes escape codes.
	spinner *spinner.Spinner

	// printing orders whole lines. The spinner takes only state, from inside its own lock.
	printing, state sync.Mutex
	running         []*activity
}

type activity struct {
	description string
	began       time.Time
}

// showsEffects reports a terminal whose user has not turned colours and animation off.
func showsEffects(out io.Writer) bool {
	return isTerminal(out) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func newProgress(out io.Writer) *progress {
	p := &progress{out: out}
	file, _ := out.(*os.File)
	if showsEffects(out) {
		p.spinner = spinner.New(spinner.CharSets[9], 100*time.Millisecond, spinner.WithWriterFile(file),
			spinner.WithHiddenCursor(false))
		p.spinner.PreUpdate = func(s *spinner.Spinner) {
			width, _, _ := term.GetSize(int(file.Fd()))
			s.Suffix = p.liveLine(width)
		}
	}
	return p
}

// Begin implements operation.Progress.
func (p *progress) Begin(description string) func(operation.Outcome) {
	current := &activity{description: description, began: time.Now()}
	p.update(func() { p.running = append(p.running, current) }, "")
	return func(outcome operation.Outcome) {
		p.update(func() { p.running = slices.DeleteFunc(p.running, func(a *activity) bool { return a == current }) },
			fmt.Sprintf("%-7s %5.1fs  %s\n", outcome, time.Since(current.began).Seconds(), description))
	}
}

func (p *progress) note(text string) { p.update(func() {}, text+"\n") }

// aside lets something else print, with the live line out of the way.
func (p *progress) aside(show func()) { p.update(show, "") }

func (p *progress) update(change func(), line string) {
	p.printing.Lock()
	defer p.printing.Unlock()
	if p.spinner != nil {
		p.spinner.Stop()
	}
	p.state.Lock()
	change()
	busy := len(p.running) > 0
	p.state.Unlock()
	fmt.Fprint(p.out, line)
	if p.spinner != nil && busy {
		p.spinner.Start()
	}
}

func (p *progress) liveLine(width int) string {
	p.state.Lock()
	defer p.state.Unlock()
	if len(p.running) == 0 {
		return ""
	}
	oldest := p.running[0]
	line := fmt.Sprintf("%7s%5.1fs  %s", "", time.Since(oldest.began).Seconds(), oldest.description)
	if others := len(p.running) - 1; others > 0 {
		line += fmt.Sprintf(" (and %d more)", others)
	}
	if runes := []rune(line); width > 2 && len(runes) > width-2 {
		return string(runes[:width-2])
	}
	return line
}
