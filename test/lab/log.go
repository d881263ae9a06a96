//go:build linux

package lab

import (
	"fmt"
	"io"
	"sync"
	"time"
)

// logger prints progress with the time since it was made. A nil logger prints nothing.
type logger struct {
	mu    sync.Mutex
	out   io.Writer
	start time.Time
}

func newLogger(out io.Writer) *logger {
	if out == nil {
		return nil
	}
	return &logger{out: out, start: time.Now()}
}

func (l *logger) printf(format string, args ...any) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	_, _ = fmt.Fprintf(l.out, "lab: %5.1fs %s\n", time.Since(l.start).Seconds(), fmt.Sprintf(format, args...))
}
