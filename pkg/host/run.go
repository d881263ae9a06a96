package host

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/cpjoin/cpjoin/internal/retry"
)

//go:embed scripts/launch.sh
var launchScript string

const (
	defaultScriptTimeout = 30 * time.Second
	interruptGrace       = time.Minute
	// An exec that is being set up as the kubelet restarts hangs for 30 s, rather than failing.
	firstGreetingTimeout = 4 * time.Second
	// Outlasts a guard, so that a node whose kubelet was cut off is reached once it has put itself back.
	runPatience = 150 * time.Second
)

var errNoGreeting = errors.New("the node did not start the command in time")

// Script is a POSIX shell script to run as root on a node. It must be safe to run twice, since a cut
// stream is retried.
type Script struct {
	// Name appears in errors and in the API server's audit log.
	Name string
	// Text is constant: anything a user or a node supplied goes in Args or Stdin.
	Text string
	// Args appear in audit logs, so secrets go in Stdin.
	Args  []string
	Stdin []byte
	// Timeout bounds one attempt. Zero means 30 s.
	Timeout time.Duration
	// DuringRestart means that the kubelet is restarting, so an exec that does not start at once is tried again.
	DuringRestart bool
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
	return h.run(ctx, script, runPatience)
}

// Command runs one program with Run.
func (h *Host) Command(ctx context.Context, argv ...string) ([]byte, error) {
	return h.Run(ctx, Script{Name: argv[0], Text: `"$@"`, Args: argv})
}

func (h *Host) run(ctx context.Context, script Script, patience time.Duration) (output []byte, err error) {
	began, greeting := time.Now(), firstGreetingTimeout
	if script.DuringRestart {
		greeting = jobGreetingTimeout
	}
	err = retry.Poll(ctx, func(ctx context.Context) error {
		output, err = h.attempt(ctx, script, greeting)
		if errors.Is(err, errNoGreeting) {
			greeting *= 2 // the node may only be busy
		}
		var exit *ExitError
		if err == nil || errors.As(err, &exit) || time.Since(began) > patience {
			return retry.Permanent(err)
		}
		return cmp.Or(h.replaceIfGone(ctx), err)
	})
	return output, err
}

// attempt trusts only the end marker: a stream that the kubelet's restart cut can report success.
func (h *Host) attempt(ctx context.Context, script Script, greeting time.Duration) ([]byte, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := lingering(ctx, cmp.Or(script.Timeout, defaultScriptTimeout))
	defer cancel()
	marker := "cpjoin-end-" + rand.String(12)
	argv := append([]string{"sh", "-c", launchScript, "sh", marker, strconv.Itoa(len(script.Text)), script.Name}, script.Args...)
	var stdout, stderr lockedBuffer
	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	defer time.AfterFunc(greeting, func() {
		if len(stdout.bytes()) == 0 {
			abandon(errNoGreeting)
		}
	}).Stop()
	err := h.stream(ctx, argv, io.MultiReader(strings.NewReader(script.Text), bytes.NewReader(script.Stdin)), &stdout, &stderr)
	err = cmp.Or(context.Cause(ctx), err)
	complaint := strings.TrimSpace(string(stderr.bytes()))
	output, trailer, found := bytes.Cut(bytes.TrimPrefix(stdout.bytes(), []byte("+")), []byte("\n"+marker+" "))
	var status int
	if _, unfinished := fmt.Sscanf(string(trailer), "%d end", &status); !found || unfinished != nil {
		return nil, fmt.Errorf("running %s on %s: %w", script.Name, h.Node, streamError(err, complaint))
	}
	if status != 0 {
		return output, &ExitError{Node: h.Node, Script: script.Name, Status: status, Stderr: complaint}
	}
	return output, nil
}

// lingering ends a while after its parent. Closing a stream does not stop the script, which could
// then write a key after the undo has deleted the others. So an interrupt waits for it.
func lingering(parent context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(parent), timeout)
	stop := context.AfterFunc(parent, func() { time.AfterFunc(interruptGrace, cancel) })
	return ctx, func() {
		stop()
		cancel()
	}
}

var execQuery = regexp.MustCompile(`\?command=[^"\s]*`)

// terseError leaves out the query of an exec's URL, which spells out the whole command and buries the cause.
type terseError struct{ error }

func (e terseError) Error() string { return execQuery.ReplaceAllString(e.error.Error(), "") }
func (e terseError) Unwrap() error { return e.error }

func streamError(err error, stderr string) error {
	err = terseError{cmp.Or(err, errors.New("the stream was cut"))}
	if stderr == "" {
		return err
	}
	return fmt.Errorf("%w: %s", err, stderr)
}
