package host

import (
	"context"
	_ "embed"
	"errors"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cpjoin/cpjoin/pkg/retry"
)

//go:embed scripts/spool.sh
var spoolScript string

// ErrNoSpace means that a spool would leave the node short of disk and of memory.
var ErrNoSpace = errors.New("no room to spool")

// Memory comes last, and serves only for what is small beside it.
var spoolDirs = []string{"/var/lib", "/var/tmp", "/dev/shm"}

const (
	// spoolHeaderSize is that of the two process IDs by which spool.sh finds a spool again.
	spoolHeaderSize = 20
	// resumePatience is less than the time for which spool.sh keeps a spool that nobody reads.
	resumePatience = 4 * time.Minute
	resumeTimeout  = 20 * time.Second
	releaseTimeout = 3 * time.Second
	spoolGone      = "the spool has no more"
)

type spoolKey struct{}

// WithSpool makes Dial keep what the server sends, up to size bytes, on the node until it is read. The server then
// sends at the node's speed, not the link's, and a cut stream is taken up where it ended.
// It travels in the context to pass through dialers that choose the node.
func WithSpool(ctx context.Context, size int64) context.Context {
	return context.WithValue(ctx, spoolKey{}, size)
}

// spooledConn reads a spool. Once its first stream is cut it writes nothing more, which a download does not need.
type spooledConn struct {
	// Conn is the first stream.
	net.Conn
	host     *Host
	address  string
	mark     string
	holders  []string
	lifetime context.Context
	release  func()

	current atomic.Pointer[relayConn]
	// offset counts the bytes read, and resumedAt is what it was at the last cut.
	offset, resumedAt int64
}

func (h *Host) dialSpooled(ctx context.Context, address string, size int64) (net.Conn, error) {
	try := h.tries.begin()
	if len(try.abandoned) > 0 {
		// Any script ends an earlier try, and so frees its spool.
		if _, err := h.Command(ctx, "true"); err != nil {
			return nil, err
		}
	}
	conn := &spooledConn{host: h, address: address, mark: try.mark, resumedAt: -1}
	first, err := h.relay(ctx, address, conn.command("open"),
		append([]string{strconv.FormatInt(size, 10)}, spoolDirs...)...)
	if err != nil {
		return nil, err
	}
	header := make([]byte, spoolHeaderSize)
	defer context.AfterFunc(ctx, func() { first.Close() })()
	if _, err := io.ReadFull(first, header); err != nil {
		h.tries.abandon(try.mark)
		return nil, errors.Join(err, first.Close())
	}
	conn.current.Store(first)
	lifetime, end := context.WithCancel(context.WithoutCancel(ctx))
	conn.Conn, conn.holders, conn.lifetime = first, strings.Fields(string(header)), lifetime
	conn.release = sync.OnceFunc(func() {
		end()
		conn.current.Load().Close()
		conn.free(context.WithoutCancel(ctx))
	})
	return conn, nil
}

func (c *spooledConn) command(verb string) []string {
	return []string{markVariable + c.mark, "bash", "-c", spoolScript, "spool", verb}
}

// free gives the node its space back. Over a cut link that is left to the next script.
func (c *spooledConn) free(ctx context.Context) {
	_, err := c.host.attempt(ctx, Script{
		Name: "free-spool", Text: `env "$@"`, Timeout: releaseTimeout,
		Args: slices.Concat(c.command("free"), []string{"-", "-"}, c.holders),
	}, releaseTimeout)
	if err != nil {
		c.host.tries.abandon(c.mark)
	}
}

func (c *spooledConn) Read(buffer []byte) (int, error) {
	for {
		count, err := c.current.Load().Read(buffer)
		if c.offset += int64(count); count > 0 || err == nil {
			return count, nil
		}
		if c.resumedAt == c.offset || c.resume() != nil {
			return 0, err
		}
	}
}

func (c *spooledConn) resume() error {
	c.current.Load().Close()
	c.resumedAt = c.offset
	return retry.AtMost(c.lifetime, resumePatience, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, resumeTimeout)
		defer cancel()
		next, err := c.host.relay(ctx, c.address, c.command("resume"),
			append(slices.Clone(c.holders), strconv.FormatInt(c.offset, 10))...)
		if err != nil && (strings.Contains(err.Error(), spoolGone) || strings.Contains(err.Error(), "not found")) {
			return retry.Permanent(err)
		} else if err != nil {
			return err
		}
		if c.current.Store(next); c.lifetime.Err() != nil {
			next.Close()
		}
		return next.SetReadDeadline(time.Now().Add(resumeTimeout))
	})
}

// Write leaves it to Read to report a cut.
func (c *spooledConn) Write(data []byte) (int, error) {
	if _, err := c.Conn.Write(data); err != nil && c.lifetime.Err() != nil {
		return 0, err
	}
	return len(data), nil
}

// SetReadDeadline leaves it to Read to report a cut, too.
func (c *spooledConn) SetReadDeadline(deadline time.Time) error {
	_ = c.current.Load().SetReadDeadline(deadline)
	return nil
}

func (c *spooledConn) Close() error {
	c.release()
	return nil
}
