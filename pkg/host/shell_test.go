//go:build linux

package host

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/rand"
)

// hostWithShells is hostHere as it is on a real cluster. It counts its execs.
func hostWithShells(t *testing.T) (*Host, *atomic.Int32) {
	h, execs := hostHere(t, rand.String(12), false), &atomic.Int32{}
	h.shells = &shells{}
	h.stream = func(ctx context.Context, argv []string, stdin io.Reader, stdout, stderr io.Writer) error {
		execs.Add(1)
		return execHere(ctx, argv, stdin, stdout, stderr)
	}
	return h, execs
}

func TestScriptsShareAnExecAndNothingElse(t *testing.T) {
	h, execs := hostWithShells(t)
	words := []string{"", " a  b ", "\n", "two\nlines\n\n", `\n $(exit 1) '"`, "input 3", "1", "é#"}
	binary := bytes.Repeat([]byte("\x00\xff#\n"), 100_000)
	for _, test := range []struct {
		script Script
		want   string
	}{
		{Script{Text: `printf '%s|' "$@"`, Args: words}, strings.Join(words, "|") + "|"},
		{Script{Text: "cat", Stdin: binary}, string(binary)},
		{Script{Text: "printf unread", Stdin: binary}, "unread"},
		{Script{Text: "(sleep 0.2; echo late; echo late >&2) & cd /tmp; export LEFT=1"}, ""},
		{Script{Text: `printf '%s#' "$LEFT"; cat`}, "#"},
	} {
		test.script.Name = "test"
		if output, err := h.Run(t.Context(), test.script); string(output) != test.want || err != nil {
			t.Errorf("%s printed %.80q: %v", test.script.Text, output, err)
		}
	}
	_, err := h.Run(t.Context(), Script{Name: "test", Text: "echo why >&2; exit 7"})
	if exit, _ := errors.AsType[*ExitError](err); exit == nil || exit.Status != 7 || exit.Stderr != "why" {
		t.Errorf("a failing script gave %v", err)
	}
	if execs.Load() != 1 {
		t.Errorf("%d execs were made", execs.Load())
	}
}

func TestAScriptInACutShellIsEndedBeforeItsRetry(t *testing.T) {
	h, _ := hostWithShells(t)
	dir := t.TempDir()
	cutOnce(t, h, dir+"/began")
	output, err := h.Run(t.Context(), Script{Name: "test", Args: []string{dir}, Text: `cd "$1"; exec 9>lock
		flock -n 9 || { echo beside; exit; }
		[ ! -e began ] || { echo alone; exit; }
		touch began; env -i sleep 30`})
	if string(output) != "alone\n" || err != nil {
		t.Errorf("got %q, %v", output, err)
	}
}

// lateReader gives nothing more once it has been silenced.
type lateReader struct {
	io.Reader
	silent *atomic.Bool
}

func (r lateReader) Read(buffer []byte) (int, error) {
	for {
		if count, err := r.Reader.Read(buffer); err != nil || !r.silent.Load() {
			return count, err
		}
	}
}

func TestOneSilentShellCostsAllIdleOnesTheirPlace(t *testing.T) {
	h, execs := hostWithShells(t)
	var silent atomic.Bool
	working := h.stream
	for range 3 {
		h.shells.put(newShell(t.Context(), func(c context.Context, argv []string, in io.Reader, o, e io.Writer) error {
			return working(c, argv, lateReader{in, &silent}, o, e)
		}))
	}
	silent.Store(true)
	output, err := h.Run(t.Context(), Script{Name: "test", Text: "echo done", DuringRestart: true})
	if string(output) != "done\n" || err != nil || execs.Load() != 2 {
		t.Errorf("got %q, %v, after %d execs", output, err, execs.Load())
	}
}

func TestAnEndMarkIsFoundInAnyPieces(t *testing.T) {
	const printed = "a##en#end"
	for size := 1; size <= len(printed); size++ {
		var got bytes.Buffer
		output := &shellOutput{end: []byte("#end")}
		ended := output.sendTo(&got)
		for at := 0; at < len(printed); at += size {
			_, _ = output.Write([]byte(printed[at:min(at+size, len(printed))]))
		}
		if got.String() != "a##en" || len(ended) != 1 {
			t.Errorf("in pieces of %d: %q, ended %d times", size, got.String(), len(ended))
		}
	}
}

func TestAScriptCanInsistOnANewConnection(t *testing.T) {
	h, execs := hostWithShells(t)
	for _, own := range []bool{false, true, true, false} {
		if _, err := h.Run(t.Context(), Script{Name: "test", Text: "true", OwnExec: own}); err != nil {
			t.Fatal(err)
		}
	}
	if execs.Load() != 3 {
		t.Errorf("%d execs were made", execs.Load())
	}
}

func TestAReusedShellSaysNothingOfHowSlowExecsAre(t *testing.T) {
	h, _ := hostWithShells(t)
	_, first := h.Command(t.Context(), "true")
	h.tries.greetedAfter(10 * time.Second)
	_, second := h.Command(t.Context(), "true")
	if limit := h.tries.greetingTimeout(time.Second, 1); limit != 20*time.Second || first != nil || second != nil {
		t.Errorf("the next exec gets %s: %v, %v", limit, first, second)
	}
}
