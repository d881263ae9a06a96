package host

import (
	"context"
	_ "embed"
	"errors"
	"net"
	"strconv"
	"sync"
)

//go:embed scripts/spool.sh
var spoolScript string

// ErrNoSpace means that a spool would leave the node short of disk and of memory.
var ErrNoSpace = errors.New("no room to spool")

// Memory comes last, and serves only for what is small beside it.
var spoolDirs = []string{"/var/lib", "/var/tmp", "/dev/shm"}

type spoolKey struct{}

// WithSpool makes Dial keep what the server sends, up to size bytes, on the node until it is read. The server then
// sends at the node's speed, not the link's. It travels in the context to pass through dialers that choose the node.
func WithSpool(ctx context.Context, size int64) context.Context {
	return context.WithValue(ctx, spoolKey{}, size)
}

func (h *Host) dialSpooled(ctx context.Context, address string, size int64) (net.Conn, error) {
	mark, abandoned := h.tries.begin()
	if len(abandoned) > 0 {
		// Any script ends an earlier try, and so frees its spool.
		if _, err := h.Command(ctx, "true"); err != nil {
			return nil, err
		}
	}
	command := []string{markVariable + mark, "bash", "-c", spoolScript, "spool"}
	conn, err := h.relay(ctx, address, command, append([]string{strconv.FormatInt(size, 10)}, spoolDirs...)...)
	if err != nil {
		return nil, err
	}
	// Over a cut link the node does not hear of the close.
	hangUp := conn.hangUp
	conn.hangUp = sync.OnceFunc(func() {
		hangUp()
		h.tries.abandon(mark)
	})
	return conn, nil
}
