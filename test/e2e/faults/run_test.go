//go:build e2e && linux

package faults

import (
	"bufio"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cpjoin/cpjoin/test/harness"
)

// runLimit only keeps a run that hangs from taking the rest of the matrix with it.
const runLimit = 7 * time.Minute

var (
	plannedLine = regexp.MustCompile(`^ +\d+\. (.*?)(?: \(no rollback from here\))?$`)
	endedLine   = regexp.MustCompile(`^(?:done|skipped|failed) +([\d.]+s)  (.*)$`)
)

type line struct {
	text string
	at   time.Time
}

// span is when a step ran, by its line of progress.
type span struct{ began, ended time.Time }

// run is the plugin as its user sees it: a plan, and then a line as each step ends.
type run struct {
	cmd     *exec.Cmd
	started time.Time
	lines   chan line

	transcript        strings.Builder
	plan              []step
	planning, planned bool
	ended             map[step]span
	over              bool
}

func start(tb testing.TB, cmd *exec.Cmd) *run {
	tb.Helper()
	r := &run{cmd: cmd, started: time.Now(), lines: make(chan line, 1<<12), ended: map[step]span{}}
	output, err := cmd.StderrPipe()
	harness.Must(tb, err)
	harness.Must(tb, cmd.Start())
	go func() {
		defer close(r.lines)
		defer time.AfterFunc(runLimit, func() { r.signal(syscall.SIGQUIT) }).Stop()
		for scanner := bufio.NewScanner(output); scanner.Scan(); {
			r.lines <- line{scanner.Text(), time.Now()}
		}
	}()
	return r
}

func (r *run) signal(signal syscall.Signal) {
	_ = r.cmd.Process.Signal(signal) // it may have ended
}

// follow reads until reached is true, the limit comes or the plugin ends. Either argument may be nil.
func (r *run) follow(reached func() bool, limit <-chan time.Time) {
	for !r.over && (reached == nil || !reached()) {
		select {
		case <-limit:
			return
		case next, open := <-r.lines:
			r.over = !open
			if open {
				r.read(next)
			}
		}
	}
}

func (r *run) read(next line) {
	switch planned, ended := plannedLine.FindStringSubmatch(next.text), endedLine.FindStringSubmatch(next.text); {
	case next.text == "Steps":
		r.planning = true
	case r.planning && planned != nil:
		r.plan = append(r.plan, step(planned[1]))
		return
	case r.planning:
		r.planning, r.planned = false, true
	case ended != nil:
		took, _ := time.ParseDuration(ended[1]) // the pattern admits only a duration
		r.ended[step(ended[2])] = span{next.at.Add(-took), next.at}
	}
	// The diffs of a plan would bury the rest.
	if r.planned || !strings.HasPrefix(next.text, "  ") || strings.Contains(next.text, "fix:") {
		r.note(next.at, next.text)
	}
}

func (r *run) note(at time.Time, text string) {
	if text != "" {
		fmt.Fprintf(&r.transcript, "%s %s\n", at.Format("15:04:05.0"), text)
	}
}

func (r *run) hasEnded(s step) bool { return !r.ended[s].ended.IsZero() }

// wait returns the exit status, and logs what the plugin said.
func (r *run) wait(tb testing.TB, title string) int {
	tb.Helper()
	r.follow(nil, nil)
	_ = r.cmd.Wait() // the exit status says it all
	status := r.cmd.ProcessState.ExitCode()
	tb.Logf("%s: exit status %d after %s\n%s", title, status, time.Since(r.started).Round(time.Second), &r.transcript)
	return status
}
