package host

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/retry"
)

//go:embed scripts/relay.sh
var relayScript string

// Dial opens a TCP connection from the node. Unlike a port-forward it reaches any address that the node
// can, so TLS is verified against the real name, and a component need not listen on loopback.
func (h *Host) Dial(ctx context.Context, address string) (net.Conn, error) {
	return retry.PastDenial(ctx, func() (net.Conn, error) { return h.dial(ctx, address, 1) })
}

// DialStarting is Dial for a server that is about to listen. The node itself tries again for a few
// seconds, which costs far less than an exec per attempt.
func (h *Host) DialStarting(ctx context.Context, address string) (net.Conn, error) {
	return retry.PastDenial(ctx, func() (net.Conn, error) { return h.dial(ctx, address, 40) })
}

func (h *Host) dial(ctx context.Context, address string, attempts int) (net.Conn, error) {
	if size, spooled := ctx.Value(spoolKey{}).(int64); spooled {
		return h.dialSpooled(ctx, address, size)
	}
	conn, err := h.relay(ctx, address, []string{"bash", "-c", relayScript, "dial"}, strconv.Itoa(attempts),
		fmt.Sprint(float64(retry.PaceOf(ctx, h.Node))/10))
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// relay runs command with the address's host and port, and then args.
func (h *Host) relay(ctx context.Context, address string, command []string, args ...string) (*relayConn, error) {
	hostname, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	ours, theirs := net.Pipe()
	// The connection outlives the context that dialled it.
	lifetime, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	ended := make(chan error, 1)
	go func() {
		var stderr lockedBuffer
		err := h.stream(lifetime, slices.Concat(command, []string{hostname, port}, args), theirs, theirs, &stderr)
		ended <- relayError(err, string(stderr.bytes()))
		theirs.Close()
	}()
	conn := &relayConn{Conn: ours, hangUp: hangUp}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	_, err = io.ReadFull(ours, make([]byte, 1))
	switch {
	case !stop():
		err = ctx.Err()
	case err != nil:
		err = <-ended
		conn.Close()
	default:
		retry.NoteExec(ctx, h.Node, time.Since(began))
		return conn, nil
	}
	return nil, fmt.Errorf("connecting from %s to %s: %w", h.Node, address, err)
}

// relayError explains a relay's failure.
// It keeps only the system's reason from bash's "name: line 1: /dev/tcp/...: reason".
func relayError(err error, stderr string) error {
	stderr = strings.TrimSpace(stderr)
	if strings.Contains(stderr, "/dev/tcp/") {
		first, _, _ := strings.Cut(stderr, "\n")
		return fmt.Errorf("%s", strings.ToLower(first[strings.LastIndex(first, ": ")+2:]))
	}
	if strings.HasSuffix(stderr, ErrNoSpace.Error()) {
		return ErrNoSpace
	}
	return streamError(err, stderr)
}

type relayConn struct {
	net.Conn
	hangUp context.CancelFunc
}

func (c *relayConn) Close() error {
	defer c.hangUp()
	return c.Conn.Close()
}
