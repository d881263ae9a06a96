// Package guard makes changes on a node that the node undoes by itself unless they are confirmed.
// The state is on the node's disk, so it survives a reboot, and any workstation can carry on with it.
package guard

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

//go:embed guard.sh
var script string

const (
	// Timeout is how long an armed guard waits to hear from the workstation.
	Timeout      = 90 * time.Second
	beatInterval = 15 * time.Second
	// Backing up a kubelet's binary takes a while on a slow disk.
	callTimeout = time.Minute
	statusGone  = 3
)

// ErrFired means that the node has already put the files back.
var ErrFired = errors.New("the node rolled back")

// Guard is one named change on one node. Every method is safe to repeat.
type Guard struct {
	host *host.Host
	name string

	mutex     sync.Mutex
	stopBeats context.CancelFunc
}

// New refers to a guard, which may or may not exist yet. The name is a constant of letters and dashes.
func New(on *host.Host, name string) *Guard { return &Guard{host: on, name: name} }

func (g *Guard) dir() string { return "/var/lib/cpjoin/guards/" + g.name }

// Arm backs up the paths, notes those that do not exist, and starts the timer. The workstation then keeps
// the timer from firing for as long as ctx lasts and it can reach the node. A guard that an earlier run
// left is adopted, with its backups. A directory that exists is never touched.
func (g *Guard) Arm(ctx context.Context, paths ...string) error {
	if _, err := g.call(ctx, "begin", append([]string{strconv.Itoa(int(Timeout.Seconds()))}, paths...)...); err != nil {
		return err
	}
	beating, stop := context.WithCancel(ctx)
	g.setBeats(stop)
	go func() {
		ticker := time.NewTicker(beatInterval)
		defer ticker.Stop()
		for {
			select {
			case <-beating.Done():
				return
			case <-ticker.C:
				// A failure shows when the change is held or confirmed. The timer does not stretch, so neither may the
				// wait for a beat whose stream has gone silent.
				_, _ = g.call(retry.WithoutPace(beating), "beat")
			}
		}
	}()
	return nil
}

// Protect is Arm without the timer, for what only the workstation may undo, such as an etcd member's files.
func (g *Guard) Protect(ctx context.Context, paths ...string) error {
	_, err := g.call(ctx, "begin", append([]string{"0"}, paths...)...)
	return err
}

// Original returns what a protected file held before the change.
func (g *Guard) Original(ctx context.Context, path string) ([]byte, error) {
	return g.call(ctx, "original", path)
}

// Delete deletes protected files, unless the guard has fired and taken their backups with it.
func (g *Guard) Delete(ctx context.Context, paths ...string) error {
	_, err := g.call(ctx, "delete", paths...)
	return err
}

// DeleteCommand is Delete for a script on the node to run.
func (g *Guard) DeleteCommand(paths ...string) []string {
	return append([]string{"sh", g.dir() + "/guard.sh", "delete", g.name}, paths...)
}

// Hold stops the timer and keeps the backups, so that Restore still works.
func (g *Guard) Hold(ctx context.Context) error { return g.finish(ctx, "hold") }

// Confirm keeps the change and deletes the backups.
func (g *Guard) Confirm(ctx context.Context) error { return g.finish(ctx, "confirm") }

// Restore puts every path back, and restarts the kubelet if the change did.
func (g *Guard) Restore(ctx context.Context) error { return g.finish(ctx, "restore") }

func (g *Guard) finish(ctx context.Context, verb string) error {
	g.setBeats(nil)
	_, err := g.call(ctx, verb)
	return err
}

func (g *Guard) setBeats(stop context.CancelFunc) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.stopBeats != nil {
		g.stopBeats()
	}
	g.stopBeats = stop
}

func (g *Guard) call(ctx context.Context, verb string, args ...string) ([]byte, error) {
	return g.callWith(ctx, nil, verb, args...)
}

func (g *Guard) callWith(ctx context.Context, stdin []byte, verb string, args ...string) ([]byte, error) {
	output, err := g.host.Run(ctx, host.Script{
		Name: "guard", Text: script, Args: append([]string{verb, g.name}, args...), Stdin: stdin, Timeout: callTimeout,
		DuringRestart: verb == "kubelet-started", Waits: true,
	})
	return output, g.firedIf(err, statusGone)
}

func (g *Guard) firedIf(err error, status int) error {
	if exit, exited := errors.AsType[*host.ExitError](err); exited && exit.Status == status {
		// The node's report mostly begins with the same words.
		rest, same := strings.CutPrefix(exit.Stderr, ErrFired.Error())
		if !same {
			rest = ": " + rest
		}
		return fmt.Errorf("%w%s", ErrFired, rest)
	}
	return err
}
