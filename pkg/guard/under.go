package guard

import (
	"context"
	_ "embed"
	"errors"
	"time"

	"github.com/cpjoin/cpjoin/pkg/host"
)

var (
	//go:embed under.sh
	underScript string
	//go:embed replace.sh
	replaceScript string
)

// Not statusGone, which the script that follows may end with too.
const statusGoneBefore = 113

const firedInterval = 5 * time.Second

// Run runs a script that changes protected files, unless the guard has fired.
func (g *Guard) Run(ctx context.Context, change host.Script) error {
	change.Text, change.Args = underScript+change.Text, append([]string{g.name}, change.Args...)
	_, err := g.host.Run(ctx, change)
	return g.firedIf(err, statusGoneBefore)
}

// UnlessFired cuts a wait for the change's effect short, with the node's own report,
// once the node has undone the change.
func (g *Guard) UnlessFired(ctx context.Context, wait func(context.Context) error) error {
	waiting, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		for {
			select {
			case <-waiting.Done():
				return
			case <-time.After(firedInterval):
				if _, err := g.call(waiting, "beat"); errors.Is(err, ErrFired) {
					stop(err)
				}
			}
		}
	}()
	err := wait(waiting)
	if cause := context.Cause(waiting); errors.Is(cause, ErrFired) {
		return cause
	}
	return err
}

// Write is Host.Write for protected files, unless the guard has fired.
func (g *Guard) Write(ctx context.Context, files ...host.File) error {
	writing, err := host.Writing(files...)
	if err != nil {
		return err
	}
	return g.Run(ctx, writing)
}

// ReplaceCommand returns a command for a script on the node, which gives a protected file the content of a staged
// one, unless the guard has fired.
func (g *Guard) ReplaceCommand(staged, path string) []string {
	return []string{"sh", "-c", underScript + replaceScript, "replace", g.name, staged, path}
}
