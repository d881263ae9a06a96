package guard

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/activity"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

// A restore stops a control plane, copies binaries and starts it again.
const restoreTimeout = 4 * time.Minute

// Job is a change that cuts our way to the node while it is being made, so the node makes and judges it alone.
// If it fails or is cut short, as by a reboot, the guard restores at once.
type Job struct {
	// Script is run as "SCRIPT apply DIR", and before any restore as "SCRIPT undo DIR", and after it as
	// "SCRIPT undone DIR". DIR is the guard's.
	// When it fails, its output finishes the sentence "the node rolled back, because".
	Script string
	// Input is put in DIR/job.in.
	Input []string
	Limit time.Duration
	// Judges means that the job's success is proof enough to stop the timer. The backups stay.
	Judges bool
}

// ErrNoJob means that the guard's job was never started.
var ErrNoJob = errors.New("the change was never begun")

// Stage keeps files for the job, for as long as the guard lasts. It maps each file's path to that of its copy.
func (g *Guard) Stage(ctx context.Context, files ...host.File) (map[string]string, error) {
	sources := map[string]string{}
	var copies []host.File
	for i, file := range files {
		sources[file.Path] = fmt.Sprintf("%s/staged-%d", g.dir(), i)
		copies = append(copies, host.NewFile(sources[file.Path], file.Data, file.Mode))
	}
	if len(copies) == 0 {
		return sources, nil
	}
	return sources, g.Write(ctx, copies...)
}

// Start starts the armed guard's one job, unless it has been started already.
func (g *Guard) Start(ctx context.Context, job Job) error {
	afterwards := "wait"
	if job.Judges {
		afterwards = "hold"
	}
	stdin := fmt.Appendf(nil, "%s\n%s\nend\n",
		base64.StdEncoding.EncodeToString([]byte(job.Script)), strings.Join(job.Input, "\n"))
	_, err := g.callWith(ctx, stdin, "start-job", strconv.Itoa(int(job.Limit.Seconds())), afterwards)
	return err
}

// Await returns the job's output once it has succeeded. If it has not, the error wraps ErrFired once the
// node has put itself back, or is ErrNoJob. limit is how long the job may run.
func (g *Guard) Await(ctx context.Context, limit time.Duration) (output string, err error) {
	wait := activity.Wait(ctx, "the node is restarting its components")
	defer wait.End()
	// Each piece of news costs the node an exec.
	var awaited []string
	if activity.Watched(ctx) {
		awaited = []string{""}
	}
	err = retry.For(ctx, limit+restoreTimeout, func(ctx context.Context) error {
		reply, err := g.call(ctx, "await-job", awaited...)
		var exit *host.ExitError
		if errors.Is(err, ErrFired) || errors.As(err, &exit) {
			return retry.Permanent(err)
		} else if err != nil {
			return err
		}
		var state string
		state, output, _ = strings.Cut(string(reply), "\n")
		switch state {
		case "done":
			return nil
		case "none":
			return retry.Permanent(ErrNoJob)
		case "failed":
			wait.Say("the node is rolling back")
			awaited = nil
		case "running":
			if now := strings.TrimSpace(output); now != "" && awaited != nil {
				wait.Say("waiting for " + now + " to be healthy")
				awaited[0] = now
			}
		}
		return fmt.Errorf("the job on %s is still in the state %q", g.host.Node, state)
	})
	return output, err
}

// Abort has the node undo its job by itself, since that too cuts our way to it, and waits until it has.
func (g *Guard) Abort(ctx context.Context) error {
	err := g.finish(ctx, "abort")
	if err == nil {
		_, err = g.Await(ctx, 0)
	}
	if !errors.Is(err, ErrFired) {
		return fmt.Errorf("having %s roll back: %w", g.host.Node, err)
	}
	return g.Restore(ctx)
}
