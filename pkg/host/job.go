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

	"github.com/cpjoin/cpjoin/pkg/retry"
)

//go:embed scripts/job.sh
var jobScript string

const (
	// job.sh answers within 5 s, so a stream that takes this long has gone silent.
	jobCallTimeout = 15 * time.Second
	// Shorter than Run's, because jobs restart the kubelet, and an exec that meets the restart hangs.
	jobGreetingTimeout = time.Second
	jobRetryPause      = 100 * time.Millisecond
)

var jobName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9._-]{0,99}$`)

// RunDetached is Run for a script that restarts the kubelet or the API server, or that must not run twice.
// The script runs once, as a systemd unit, for at most its Timeout. It starts when any job of the same name that
// an earlier run left has ended. Once it has started, RunDetached waits for it even if ctx ends.
// Processes that the script leaves behind are ended with it.
func (h *Host) RunDetached(ctx context.Context, name string, script Script) ([]byte, error) {
	return h.RunDetachedShowing(ctx, name, script, nil)
}

// RunDetachedShowing is RunDetached, and copies the script's standard output to out every few seconds.
func (h *Host) RunDetachedShowing(ctx context.Context, name string, script Script, out io.Writer) ([]byte, error) {
	if !jobName.MatchString(name) {
		return nil, fmt.Errorf("%q cannot name a job: use letters, digits, dots and dashes", name)
	}
	script.Name, script.Timeout = cmp.Or(script.Name, name), cmp.Or(script.Timeout, defaultScriptTimeout)
	if !script.UsersTimeout {
		script.Timeout = retry.Stretch(ctx, script.Timeout)
	}
	j := &job{host: h, name: name, token: rand.String(8), script: script, out: out}
	ending, err := j.await(ctx)
	if err != nil {
		return nil, err
	}
	output, err := j.result(ending)
	j.show(output[min(j.shown, len(output)):])
	// The outcome matters more than a failure to tidy up, which the next job of this name makes good.
	_, _ = h.Run(context.WithoutCancel(ctx), j.call("forget"))
	return output, err
}

type job struct {
	host        *Host
	name, token string
	script      Script
	// out, if set, has been given the first shown bytes of the job's output.
	out   io.Writer
	shown int
}

func (j *job) show(output []byte) {
	if j.out != nil {
		j.shown += len(output)
		_, _ = j.out.Write(output) // the job goes on, whoever reads
	}
}

// showProgress passes over a failure, since the whole output comes at the end.
func (j *job) showProgress(ctx context.Context) {
	if j.out == nil {
		return
	}
	call := j.call("output")
	call.Args = append(call.Args, strconv.Itoa(j.shown))
	if output, err := j.host.attempt(ctx, call, firstGreetingTimeout); err == nil {
		j.show(output)
	}
}

func (j *job) call(verb string) Script {
	return Script{Name: j.script.Name, Text: jobScript, Args: []string{verb, j.name, j.token}, Timeout: jobCallTimeout}
}

func (j *job) start() Script {
	call := j.call("start")
	call.Stdin = append([]byte(j.script.Text), j.script.Stdin...)
	call.Args = append(call.Args, strconv.FormatFloat(j.script.Timeout.Seconds(), 'f', -1, 64),
		strconv.Itoa(len(j.script.Text)), strconv.Itoa(len(call.Stdin)), j.script.Name)
	call.Args = append(call.Args, j.script.Args...)
	call.Timeout += defaultScriptTimeout // for the input to travel
	return call
}

// await starts the job and returns job.sh's account of how it ended.
func (j *job) await(ctx context.Context) ([]byte, error) {
	var asked, started bool
	patience := retry.Stretch(ctx, runPatience)
	deadline := time.Now().Add(j.script.Timeout + patience)
	for {
		interrupt := context.Cause(ctx)
		if interrupt != nil && !asked {
			return nil, interrupt
		}
		call := j.call("follow")
		if !started && interrupt == nil {
			call, asked = j.start(), true
		}
		answer, err := j.ask(context.WithoutCancel(ctx), call, deadline)
		switch state, _, _ := bytes.Cut(answer, []byte("\n")); {
		case errors.Is(err, errAskAgain):
		case err != nil:
			return nil, err
		case string(state) == "busy":
			asked, deadline = false, time.Now().Add(j.script.Timeout+patience)
		case string(state) == "absent" && !started && interrupt != nil:
			return nil, interrupt
		case string(state) != "running":
			return answer, nil
		case time.Now().After(deadline):
			return nil, fmt.Errorf(
				"%s on %s outlasted its %s and could not be ended: see `systemctl status 'cpjoin-job-*'` there",
				j.script.Name, j.host.Node, j.script.Timeout)
		default:
			started = true
			j.showProgress(context.WithoutCancel(ctx))
		}
	}
}

var errAskAgain = errors.New("the node did not answer")

// ask makes one call of job.sh, and returns its answer.
// It returns errAskAgain after a cut stream, so that the caller can choose the next call afresh.
func (j *job) ask(ctx context.Context, call Script, deadline time.Time) ([]byte, error) {
	for greeting := jobGreetingTimeout; ; greeting *= 2 { // the node may only be busy
		answer, err := j.host.attempt(ctx, call, greeting)
		if _, failed := errors.AsType[*ExitError](err); failed {
			// Not an ExitError, which would pass for the script's own.
			return nil, errors.New("detaching " + err.Error())
		}
		switch {
		case err == nil, errors.Is(err, retry.ErrLockLost):
			return answer, err
		case time.Now().After(deadline):
			return nil, fmt.Errorf("lost touch with %s, so the outcome of %s is unknown: %w",
				j.host.Node, j.script.Name, err)
		case !errors.Is(err, errNoGreeting):
			_ = j.host.replaceIfGone(ctx) // if this fails, so does the next attempt
			time.Sleep(jobRetryPause)
			return nil, errAskAgain
		}
	}
}

func (j *job) result(ending []byte) ([]byte, error) {
	var (
		state        string
		status, size int
	)
	header, body, _ := bytes.Cut(ending, []byte("\n"))
	if _, err := fmt.Sscanf(string(header), "%s %d %d", &state, &status, &size); err != nil || size > len(body) {
		return nil, fmt.Errorf(
			"%s on %s did not run to its end: the node rebooted, its disk is full, or the job was killed",
			j.script.Name, j.host.Node)
	}
	output, complaint := body[:size], strings.TrimSpace(string(body[size:]))
	switch {
	case state == "timeout":
		return output, fmt.Errorf("running %s on %s: %w", j.script.Name, j.host.Node,
			streamError(fmt.Errorf("stopped after %s: %w", j.script.Timeout, context.DeadlineExceeded), complaint))
	case status != 0:
		return output, &ExitError{Node: j.host.Node, Script: j.script.Name, Status: status, Stderr: complaint}
	}
	return output, nil
}
