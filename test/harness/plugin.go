//go:build e2e && linux

package harness

import (
	"bufio"
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Run is one run of the plugin. Its fields are valid after Wait.
type Run struct {
	Stdout, Stderr string
	ExitCode       int
	PeakMemory     int64

	tb     testing.TB
	cmd    *exec.Cmd
	stdout bytes.Buffer
	closed chan struct{}

	mutex    sync.Mutex
	lines    []string
	triggers map[string]func()
}

// Plugin runs the plugin to its end, with no terminal.
func (r *Rig) Plugin(tb testing.TB, args ...string) *Run {
	tb.Helper()
	return r.Start(tb, args...).Wait()
}

// Start starts the plugin.
func (r *Rig) Start(tb testing.TB, args ...string) *Run {
	tb.Helper()
	return start(tb, r.PluginCommand(tb, args...))
}

func start(tb testing.TB, cmd *exec.Cmd) *Run {
	tb.Helper()
	run := &Run{tb: tb, cmd: cmd, closed: make(chan struct{}), triggers: map[string]func(){}}
	run.cmd.Stdout = &run.stdout
	forgetPeakMemory()
	stderr, err := run.cmd.StderrPipe()
	if err == nil {
		err = run.cmd.Start()
	}
	if err != nil {
		tb.Fatal(err)
	}
	go func() {
		defer close(run.closed)
		for scanner := bufio.NewScanner(stderr); scanner.Scan(); {
			run.sawLine(scanner.Text())
		}
	}()
	return run
}

// forgetPeakMemory is needed because Linux starts a child's peak at its parent's, and packing images raises that a lot.
func forgetPeakMemory() {
	debug.FreeOSMemory()
	_ = os.WriteFile("/proc/self/clear_refs", []byte("5"), 0) // failing only makes PeakMemory too high
}

func (r *Run) sawLine(line string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.lines = append(r.lines, line)
	for step, action := range r.triggers {
		if strings.HasPrefix(line, "done") && strings.Contains(line, step) {
			delete(r.triggers, step)
			action()
		}
	}
}

// SignalAfter sends a signal as soon as the plugin reports a step done, and returns when it has.
func (r *Run) SignalAfter(step string, signal os.Signal) *Run {
	r.tb.Helper()
	sent := make(chan error, 1)
	r.mutex.Lock()
	r.triggers[step] = func() { sent <- r.cmd.Process.Signal(signal) }
	r.mutex.Unlock()
	select {
	case <-r.closed:
		if len(sent) == 0 {
			r.Wait()
			r.tb.Fatalf("the plugin ended before %q was done", step)
		}
	case err := <-sent:
		if err != nil {
			r.tb.Fatal(err)
		}
	}
	return r
}

// AwaitLine returns the first line on standard error that holds the text.
func (r *Run) AwaitLine(text string) string {
	r.tb.Helper()
	for ended := false; ; {
		r.mutex.Lock()
		lines := slices.Clone(r.lines)
		r.mutex.Unlock()
		if index := slices.IndexFunc(lines,
			func(line string) bool { return strings.Contains(line, text) }); index >= 0 {
			return lines[index]
		}
		if ended {
			r.Wait()
			r.tb.Fatalf("the plugin ended without saying %q", text)
		}
		select {
		case <-r.closed:
			ended = true
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// Ended is closed when the plugin has ended. Wait must still follow.
func (r *Run) Ended() <-chan struct{} { return r.closed }

// Signal sends a signal now.
func (r *Run) Signal(signal os.Signal) *Run {
	r.tb.Helper()
	if err := r.cmd.Process.Signal(signal); err != nil {
		r.tb.Fatal(err)
	}
	return r
}

// Wait waits for the plugin to end, and logs what it said.
func (r *Run) Wait() *Run {
	r.tb.Helper()
	<-r.closed
	_ = r.cmd.Wait() // the exit code says it all
	r.Stdout, r.Stderr, r.ExitCode = r.stdout.String(), strings.Join(r.lines, "\n"), r.cmd.ProcessState.ExitCode()
	if usage, ok := r.cmd.ProcessState.SysUsage().(*syscall.Rusage); ok {
		r.PeakMemory = usage.Maxrss << 10
	}
	shown := r.Stdout
	if json.Valid([]byte(shown)) {
		shown = ""
	}
	r.tb.Logf("exit status %d\n%s\n%s", r.ExitCode, r.Stderr, shown)
	return r
}

// Exits stops the test unless the plugin ended with this status.
func (r *Run) Exits(code int) *Run {
	r.tb.Helper()
	if r.ExitCode != code {
		r.tb.Fatalf("exit status %d, want %d", r.ExitCode, code)
	}
	return r
}

// Says fails the test unless each text is in the plugin's output.
func (r *Run) Says(texts ...string) *Run {
	r.tb.Helper()
	for _, text := range texts {
		if !strings.Contains(r.Stderr+"\n"+r.Stdout, text) {
			r.tb.Errorf("the output does not say %q", text)
		}
	}
	return r
}

// DoesNotSay fails the test if the text is in the plugin's output.
func (r *Run) DoesNotSay(text string) *Run {
	r.tb.Helper()
	if strings.Contains(r.Stderr+"\n"+r.Stdout, text) {
		r.tb.Errorf("the output says %q", text)
	}
	return r
}

// Decode reads the result of -o json.
func (r *Run) Decode(into any) {
	r.tb.Helper()
	if err := json.Unmarshal([]byte(r.Stdout), into); err != nil {
		r.tb.Fatalf("standard output is not JSON: %v\n%s", err, r.Stdout)
	}
}
