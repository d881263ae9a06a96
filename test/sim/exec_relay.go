package sim

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
)

// relay is relay.sh, and spool.sh, whose spool never runs out of disk space.
func (e execution) relay(ctx context.Context, kind string, args []string) error {
	address, attempts := net.JoinHostPort(args[0], args[1]), 1
	if kind == "dial" {
		attempts = must(strconv.Atoi(args[2]))
	}
	// etcd's calls are struck at its own seam.
	forEtcd, _ := ctx.Value(tunnelKey{}).(*tunnel)
	if forEtcd == nil {
		if err := e.connecting(ctx, "dial "+e.node+" "+address); err != nil {
			return err
		}
	}
	s, err := e.run.openStream(e.namespace, e.pod)
	if err != nil {
		return err
	}
	at, certificate, err := s.dial(ctx, address, attempts, e.stderr)
	if err == nil && forEtcd != nil {
		forEtcd.stream.Store(s)
	} else {
		defer s.close()
	}
	if err == nil {
		_, err = io.WriteString(e.stdout, "+")
	}
	if err != nil || forEtcd != nil {
		return err
	}
	served := make(chan struct{})
	go func() {
		defer close(served)
		conn := newQueuedConn(e.stdin.(net.Conn))
		defer close(conn.queue)
		e.run.cluster.serve(conn, at, certificate)
	}()
	select {
	case <-served:
	case <-s.cut:
	case <-ctx.Done():
	}
	return nil
}

// connecting strikes a call that has no effect, so that there is no reply to lose and nothing to arrive late.
func (e execution) connecting(ctx context.Context, name string) error {
	return e.run.cross(ctx, Call{Name: name, Node: e.node}, errStreamCut, func() error { return nil })
}

func (s *stream) dial(
	ctx context.Context, address string, attempts int, stderr io.Writer,
) (at listener, certificate *tls.Certificate, err error) {
	const pace = 5 // attempts for each look
	for ; ; attempts -= pace {
		var reason string
		s.node.cluster.Do(func() {
			at, reason = s.node.connect(address)
			if reason == "" {
				certificate = at.certificate()
			}
		})
		if reason == "" {
			return at, certificate, nil
		}
		if attempts <= 1 || pause(ctx, pace*100*time.Millisecond) != nil {
			_, _ = fmt.Fprintf(stderr, "dial: line 5: /dev/tcp/%s: %s\n", address, reason)
			return at, nil, errors.New("command terminated with exit code 1")
		}
	}
}

// queuedConn never blocks a writer, like a socket with room in its buffer.
// Over a bare pipe, two that write at once would both wait.
type queuedConn struct {
	net.Conn
	queue chan []byte
}

func newQueuedConn(conn net.Conn) queuedConn {
	queued := queuedConn{conn, make(chan []byte, 16)}
	go func() {
		for data := range queued.queue {
			_, _ = conn.Write(data) // the reader sees a broken pipe too
		}
	}()
	return queued
}

func (q queuedConn) Write(data []byte) (int, error) {
	q.queue <- slices.Clone(data)
	return len(data), nil
}

// listen is listen.sh.
func (e execution) listen(ctx context.Context, args []string) error {
	if err := e.connecting(ctx, "listen "+e.node); err != nil {
		return err
	}
	s, err := e.run.openStream(e.namespace, e.pod)
	if err != nil {
		return err
	}
	defer s.close()
	set := func(on bool) {
		e.run.cluster.Do(func() {
			for _, arg := range args {
				s.node.listening[strings.TrimPrefix(arg, "--listen=")] = on
			}
		})
	}
	set(true)
	defer set(false)
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		_, _ = io.WriteString(e.stdout, "Listening\n")
		_, _ = io.Copy(io.Discard, e.stdin)
	}()
	select {
	case <-closed:
	case <-s.cut:
	case <-ctx.Done():
	}
	return nil
}
