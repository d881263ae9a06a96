package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/cpjoin/cpjoin/pkg/screen"
)

// `timeout` and some terminals deliver one signal twice, which must not cut the undo short.
const repeatWindow = 2 * time.Second

var errInterrupted = errors.New("interrupted by a signal")

// timeoutError is the cause with which a run's context ends after its --timeout.
type timeoutError time.Duration

func (e timeoutError) Error() string {
	return fmt.Sprintf("the --timeout of %s has passed", time.Duration(e))
}

// untilInterrupted ends the context at the first signal, which starts the undo. A later Ctrl-C kills the process.
func untilInterrupted(parent context.Context, progress *screen.Progress) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(parent)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	// Writing progress to a pipe that has closed must not kill the run half way.
	signal.Ignore(syscall.SIGPIPE)
	go func() {
		select {
		case received := <-signals:
			cancel(fmt.Errorf("%w: %s", errInterrupted, received))
			progress.Note("Interrupted: rolling back and cleaning up. Press Ctrl-C again to leave at once; " +
				"the same command then finishes the job.")
			time.AfterFunc(repeatWindow, func() { signal.Reset(os.Interrupt) })
		case <-ctx.Done():
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		cancel(nil)
	}
}
