// Command tested writes docs/tested.md from rows.yaml and results.json, after recording a run of `go test -v` if it is
// given one. Run it from the repository's root:
//
//	tested                                       only write the page
//	tested [-run PATTERN] -- go test -v ...      run the tests, and end with their status
//	tested [-run PATTERN] -log FILE -commit REV  take in a saved log
package main

import (
	"bytes"
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
)

// The files, from the repository's root.
const (
	rowsPath    = "hack/tested/rows.yaml"
	resultsPath = "hack/tested/results.json"
	pagePath    = "docs/tested.md"
)

var errNothing = errors.New("nothing to record: no finished package has a result for a row of " + rowsPath)

type options struct {
	log, commit, pattern string
	dirty                bool
	command              []string
}

func main() {
	var o options
	flag.StringVar(&o.log, "log", "", "take in this saved output of go test -v")
	flag.StringVar(&o.commit, "commit", "", "the commit that -log is from")
	flag.BoolVar(&o.dirty, "dirty", false, "-log is from a tree with uncommitted changes")
	flag.StringVar(&o.pattern, "run", "", "the run's -run or -skip: if it picks subtests, their parents do not pass")
	flag.Parse()
	o.command = flag.Args()
	if err := o.run(os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "tested:", err)
		os.Exit(exitStatus(err))
	}
}

func exitStatus(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return max(1, exit.ExitCode())
	}
	return 1
}

func (o options) run(out io.Writer) error {
	saved := o.log != ""
	if saved != (o.commit != "") || saved && len(o.command) > 0 || o.dirty && !saved {
		return errors.New("give a command, or -log with -commit and perhaps -dirty")
	}
	// Damage is better found before hours of tests than after them.
	table, err := load()
	switch {
	case err != nil:
		return err
	case saved:
		return o.recordSaved(out)
	case len(o.command) > 0:
		return o.recordCommand(out)
	default:
		return table.save()
	}
}

func (o options) recordSaved(out io.Writer) error {
	commit, err := shortCommit(o.commit)
	if err != nil {
		return err
	}
	log, err := os.ReadFile(o.log)
	if err != nil {
		return err
	}
	return o.record(out, string(log), revision{commit, o.dirty})
}

func (o options) recordCommand(out io.Writer) error {
	commit, err := shortCommit("HEAD")
	if err != nil {
		return err
	}
	// What an earlier part recorded is no change to the code.
	changes, err := git("status", "--porcelain", "--", ".", ":!"+resultsPath, ":!"+pagePath)
	if err != nil {
		return err
	}
	// Ctrl-C ends the tests, and those that had finished are still recorded.
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)

	var log bytes.Buffer
	tests := exec.Command(o.command[0], o.command[1:]...)
	tests.Stdout, tests.Stderr = io.MultiWriter(&log, out), os.Stderr
	failure := tests.Run()
	err = o.record(out, log.String(), revision{commit, changes != ""})
	if errors.Is(err, errNothing) {
		fmt.Fprintln(out, err) // the status stays the tests' own
		return failure
	}
	return errors.Join(failure, err)
}

func (o options) record(out io.Writer, log string, at revision) error {
	table, err := load()
	if err != nil {
		return err
	}
	recorded := table.merge(parseLog(log), subtestDepth(o.pattern), at)
	if len(recorded) == 0 {
		return errNothing
	}
	for _, name := range recorded {
		fmt.Fprintf(out, "recorded %s: %s\n", name, table.results[name].Outcome)
	}
	return table.save()
}

func shortCommit(name string) (string, error) {
	return git("rev-parse", "--short=7", "--verify", "--end-of-options", name+"^{commit}")
}

func git(args ...string) (string, error) {
	var complaint strings.Builder
	cmd := exec.Command("git", args...)
	cmd.Stderr = &complaint
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("git %s: %s", strings.Join(args, " "),
			cmp.Or(strings.TrimSpace(complaint.String()), err.Error()))
	}
	return strings.TrimSpace(string(output)), nil
}
