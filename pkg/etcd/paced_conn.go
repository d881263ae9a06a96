package etcd

import (
	"io"
	"net"
	"sync"
	"time"
)

const (
	// Outlasts a denial that a kubelet remembers.
	dialTimeout  = 45 * time.Second
	stallTimeout = 20 * time.Second
	readAhead    = 4 << 20
)

// impatientConn fails once it has gone silent. A ping would not tell: its answer waits behind all that is spooled.
type impatientConn struct{ net.Conn }

func (c impatientConn) Read(buffer []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(stallTimeout)); err != nil {
		return 0, err
	}
	return c.Conn.Read(buffer)
}

// pacedConn reads only a little ahead of what has been consumed. gRPC keeps in memory whatever its window allows,
// which with a fast link and a slow disk would be the whole snapshot.
type pacedConn struct {
	impatientConn

	changed *sync.Cond
	credit  int
	closed  bool
}

func newPacedConn(conn net.Conn) *pacedConn {
	return &pacedConn{impatientConn: impatientConn{conn}, changed: sync.NewCond(&sync.Mutex{}), credit: readAhead}
}

func (c *pacedConn) Read(buffer []byte) (int, error) {
	c.changed.L.Lock()
	for c.credit <= 0 && !c.closed {
		c.changed.Wait()
	}
	c.changed.L.Unlock()
	count, err := c.impatientConn.Read(buffer)
	c.change(func() { c.credit -= count })
	return count, err
}

func (c *pacedConn) Close() error {
	c.change(func() { c.closed = true })
	return c.impatientConn.Close()
}

func (c *pacedConn) change(change func()) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	change()
	c.changed.Broadcast()
}

// consumer returns a writer for whatever was made of the bytes read. Each write lets the connection read as much more.
func (c *pacedConn) consumer() io.Writer { return consumer{c} }

type consumer struct{ conn *pacedConn }

func (c consumer) Write(payload []byte) (int, error) {
	// Framing adds well under 1 in 64.
	c.conn.change(func() { c.conn.credit = min(c.conn.credit+len(payload)+len(payload)/64, readAhead) })
	return len(payload), nil
}
