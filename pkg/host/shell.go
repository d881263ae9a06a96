package host

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/rand"
)

//go:embed scripts/shell.sh
var shellScript string

// The longer a stream lies idle, the likelier it is to have gone silent.
const shellIdleTime = 10 * time.Second

// streamFunc runs one command on a node, as the arguments of env.
type streamFunc = func(ctx context.Context, argv []string, stdin io.Reader, stdout, stderr io.Writer) error

// shells holds a node's execs that are between two scripts. An exec costs two TLS handshakes, two authorizations and a
// run of the container runtime, which is far more than most scripts do. So one whose script has ended takes the next.
type shells struct {
	mutex sync.Mutex
	idle  []*shell
}

// shell is an exec of shell.sh.
type shell struct {
	stdin          io.Writer
	stdout, stderr *shellOutput
	// start makes the exec, if that has not been done.
	start func()
	// alive ends with the exec, and its cause says why.
	alive  context.Context
	hangUp context.CancelCauseFunc
	expiry *time.Timer
}

// way is how one script gets to a node.
type way struct {
	stream streamFunc
	// reused means that it starts no exec.
	reused bool
}

// wayFor returns a way for one command, whose stdin has that size. It calls exec only if no shell is idle.
func (s *shells) wayFor(ctx context.Context, exec streamFunc, size int) way {
	one := s.take()
	reused := one != nil
	if !reused {
		one = newShell(ctx, exec)
	}
	stream := func(ctx context.Context, argv []string, stdin io.Reader, stdout, stderr io.Writer) error {
		if err := one.run(ctx, argv, size, stdin, stdout, stderr); err != nil {
			// Whatever has cut or silenced this stream has probably done the same to the others.
			one.hangUp(nil)
			s.hangUp()
			return err
		}
		s.put(one)
		return nil
	}
	return way{stream: stream, reused: reused}
}

// hangUp ends the idle shells.
func (s *shells) hangUp() {
	for one := s.take(); one != nil; one = s.take() {
		one.hangUp(nil)
	}
}

// take returns the shell that was used last, or nil.
func (s *shells) take() *shell {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for len(s.idle) > 0 {
		one := s.idle[len(s.idle)-1]
		s.idle = s.idle[:len(s.idle)-1]
		if one.expiry.Stop() && one.alive.Err() == nil {
			return one
		}
	}
	return nil
}

func (s *shells) put(one *shell) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	one.expiry = time.AfterFunc(shellIdleTime, func() { one.hangUp(nil) })
	s.idle = append(s.idle, one)
}

func newShell(ctx context.Context, exec streamFunc) *shell {
	end := "#" + rand.String(20)
	theirs, ours := io.Pipe()
	one := &shell{stdin: ours, stdout: &shellOutput{end: []byte(end)}, stderr: &shellOutput{end: []byte(end)}}
	one.alive, one.hangUp = context.WithCancelCause(context.WithoutCancel(ctx))
	context.AfterFunc(one.alive, func() { ours.Close() })
	one.start = sync.OnceFunc(func() {
		go func() {
			err := exec(one.alive, []string{"sh", "-c", shellScript, "cpjoin", end}, theirs, one.stdout, one.stderr)
			one.hangUp(cmp.Or(err, errStreamCut))
		}()
	})
	return one
}

func (s *shell) run(ctx context.Context, argv []string, size int, stdin io.Reader, stdout, stderr io.Writer) error {
	header := fmt.Appendf(nil, "%s\n", s.stdout.end)
	for _, word := range argv {
		header = fmt.Appendf(header, "%d\n%s\n", strings.Count(word, "\n")+1, word)
	}
	header = fmt.Appendf(header, "input %d\n", size)
	outputs := []<-chan struct{}{s.stdout.sendTo(stdout), s.stderr.sendTo(stderr)}
	s.start()
	go io.Copy(s.stdin, io.MultiReader(bytes.NewReader(header), stdin)) //nolint:errcheck // alive ends then, too
	for _, ended := range outputs {
		select {
		case <-ended:
		case <-s.alive.Done():
			return context.Cause(s.alive)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// shellOutput passes one of a shell's outputs on to the present command's writer, without the end mark.
type shellOutput struct {
	// end is the marker that ends a command's output. Its first byte occurs only once in it.
	end []byte

	mutex sync.Mutex
	to    io.Writer
	ended chan struct{}
	// held may be the beginning of end.
	held []byte
}

func (o *shellOutput) sendTo(writer io.Writer) (ended <-chan struct{}) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.to, o.ended = writer, make(chan struct{}, 1)
	return o.ended
}

func (o *shellOutput) Write(data []byte) (int, error) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	text := slices.Concat(o.held, data)
	o.held = nil
	if at := bytes.LastIndexByte(text, o.end[0]); at >= 0 && bytes.HasPrefix(o.end, text[at:]) {
		text, o.held = text[:at], bytes.Clone(text[at:])
	}
	_, err := o.to.Write(text)
	if bytes.Equal(o.held, o.end) {
		o.to, o.held = io.Discard, nil
		o.ended <- struct{}{}
	}
	return len(data), err
}
