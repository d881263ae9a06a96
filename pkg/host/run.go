package host

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/retry"
)

const (
	defaultScriptTimeout = 30 * time.Second
	interruptGrace       = time.Minute
	// An exec that is being set up as the kubelet restarts hangs for 30 s, rather than failing.
	firstGreetingTimeout = 4 * time.Second
	// Outlasts a guard, so that a node whose kubelet was cut off is reached once it has put itself back.
	runPatience = 150 * time.Second
)

var (
	errTooSlow   = fmt.Errorf("the script did not end in time: %w", context.DeadlineExceeded)
	errStreamCut = errors.New("the stream was cut")
)

// Script is a POSIX shell script to run as root on a node. A cut stream is retried, after the first try has been
// ended, so it must be safe to stop at any line and run again.
// Its EXIT trap runs then, and the units that it started go on.
type Script struct {
	// Name appears in errors.
	Name string
	// Text is the script itself, and is constant: anything a user or a node supplied goes in Args or Stdin.
	Text string
	// Args are the script's arguments. They appear in the node's process list, so secrets go in Stdin.
	Args  []string
	Stdin []byte
	// Timeout bounds the first try on a server, without its time in the node's queue. Zero means 30 s.
	// Run gives it as long again each time that it is seen to work.
	Timeout time.Duration
	// UsersTimeout means that a detached script gets just its Timeout, however slow the node is.
	UsersTimeout bool
	// DuringRestart means that the kubelet is restarting, so an exec that does not start at once is tried again.
	DuringRestart bool
	// Waits exempts from the node's queue a script that mostly sleeps, or that nothing may hold up,
	// such as a heartbeat.
	Waits bool
	// OwnExec makes a new connection to the API, even if an earlier script has left one open.
	OwnExec bool

	whileWorking bool
}

// ExitError is a script that ran to its end and failed.
type ExitError struct {
	Node, Script string
	Status       int
	Stderr       string
}

func (e *ExitError) Error() string {
	text := fmt.Sprintf("%s on %s failed with status %d: %s", e.Script, e.Node, e.Status, e.Stderr)
	if strings.Contains(strings.ToLower(e.Stderr), "no space left on device") {
		text += "\nFree some space on " + e.Node + ", and run the command again."
	}
	return text
}

// Run runs a script and returns its standard output. It waits out restarts of the kubelet and the API server.
func (h *Host) Run(ctx context.Context, script Script) ([]byte, error) {
	return h.run(ctx, script, func(_ error, waited time.Duration) bool {
		return waited <= retry.Stretch(ctx, runPatience)
	})
}

// Command runs one program with Run.
func (h *Host) Command(ctx context.Context, argv ...string) ([]byte, error) {
	return h.Run(ctx, Script{Name: argv[0], Text: `"$@"`, Args: argv})
}

// run tries a script until it ends, for as long as persist says so after a failure.
func (h *Host) run(
	ctx context.Context, script Script, persist func(failure error, waited time.Duration) bool,
) (output []byte, err error) {
	script.whileWorking = true
	if !script.Waits {
		leave, err := h.tries.queue(ctx)
		if err != nil {
			return nil, err
		}
		defer leave()
	}
	began, greeting := time.Now(), firstGreetingTimeout
	if script.DuringRestart {
		greeting = jobGreetingTimeout
	}
	err = retry.Poll(ctx, func(ctx context.Context) error {
		output, err = h.attempt(ctx, script, greeting)
		if errors.Is(err, errNoGreeting) {
			greeting *= 2 // the node may only be busy
		} else if errors.Is(err, errTooSlow) {
			script.Timeout = 2 * cmp.Or(script.Timeout, defaultScriptTimeout)
		}
		var exit *ExitError
		if err == nil || errors.As(err, &exit) || !persist(err, time.Since(began)) {
			return retry.Permanent(err)
		}
		return cmp.Or(h.replaceIfGone(ctx), err)
	})
	return output, err
}

func (h *Host) attempt(ctx context.Context, script Script, greeting time.Duration) ([]byte, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	if err := retry.Fence(ctx); err != nil {
		return nil, err
	}
	run := ctx
	ctx, cancel := withGracePeriod(run)
	defer cancel(nil)
	try := h.tries.begin()
	go func() {
		h.awaitSilence(ctx, run, try.mark, script, retry.Stretch(ctx, cmp.Or(script.Timeout, defaultScriptTimeout)))
		cancel(errTooSlow)
	}()
	through := way{stream: h.stream}
	// A shell would drop a NUL from an argument, which an exec refuses.
	if h.shells != nil && !script.OwnExec && !strings.Contains(strings.Join(script.Args, ""), "\x00") {
		through = h.shells.wayFor(ctx, h.stream, len(script.Text)+len(script.Stdin))
	}
	return h.launch(ctx, try, through, script, bytes.NewReader(script.Stdin), greeting)
}

// withGracePeriod ends a while after its parent. Closing a stream does not stop the script, which could
// then write a key after the undo has deleted the others. So an interrupt waits for it.
func withGracePeriod(parent context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(parent))
	stop := context.AfterFunc(parent, func() {
		time.AfterFunc(retry.Stretch(ctx, interruptGrace), func() { cancel(nil) })
	})
	return ctx, func(cause error) {
		stop()
		cancel(cause)
	}
}

var execQuery = regexp.MustCompile(`\?command=[^"\s]*`)

// terseError leaves out the query of an exec's URL, which spells out the whole command and buries the cause.
type terseError struct{ error }

func (e terseError) Error() string { return execQuery.ReplaceAllString(e.error.Error(), "") }
func (e terseError) Unwrap() error { return e.error }

func streamError(err error, stderr string) error {
	err = terseError{cmp.Or(err, errStreamCut)}
	if stderr == "" {
		return err
	}
	return fmt.Errorf("%w: %s", err, stderr)
}

var lineEscapes = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\x00", `\0000`)

// EscapeLine puts any text on one line of a script's input. printf's %b gives it back, without starting a process.
func EscapeLine(text string) string { return lineEscapes.Replace(text) }
