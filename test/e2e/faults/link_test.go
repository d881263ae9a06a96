//go:build e2e && linux

package faults

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cpjoin/cpjoin/test/harness"
)

// link is the network between the plugin and the cluster's endpoint.
type link struct {
	url string

	mutex sync.Mutex
	down  bool
	open  map[*connection]bool
}

type connection struct {
	client, server net.Conn
	silent         atomic.Bool
}

func newLink(t *testing.T, rig *harness.Rig) *link {
	t.Helper()
	listener, err := rig.Listen(t.Context(), "tcp", netip.AddrPortFrom(rig.Workstation(), 0).String())
	harness.Must(t, err)
	l := &link{url: "https://" + listener.Addr().String(), open: map[*connection]bool{}}
	t.Cleanup(func() {
		listener.Close()
		l.mend()
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go l.carry(t.Context(), rig, client)
		}
	}()
	return l
}

func (l *link) carry(ctx context.Context, rig *harness.Rig, client net.Conn) {
	defer client.Close()
	server, err := rig.Dial(ctx, "tcp", rig.Endpoint())
	if err != nil {
		return
	}
	defer server.Close()
	c := &connection{client: client, server: server}
	l.mutex.Lock()
	c.silent.Store(l.down)
	l.open[c] = true
	l.mutex.Unlock()

	var directions sync.WaitGroup
	directions.Go(func() { c.pump(client, server) })
	directions.Go(func() { c.pump(server, client) })
	directions.Wait()
	l.mutex.Lock()
	defer l.mutex.Unlock()
	delete(l.open, c)
}

// pump passes nothing on while the connection is silent, not even that one end has closed it.
func (c *connection) pump(from, to net.Conn) {
	buffer := make([]byte, 64<<10)
	for {
		size, err := from.Read(buffer)
		if !c.silent.Load() {
			if _, failed := to.Write(buffer[:size]); err != nil || failed != nil {
				to.Close()
			}
		}
		if err != nil {
			return
		}
	}
}

// silence swallows all that is sent on the open connections and, if down is set, on new ones too.
func (l *link) silence(down bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.down = down
	for c := range l.open {
		c.silent.Store(true)
	}
}

// mend resets the silent connections, as a peer that has forgotten them would.
func (l *link) mend() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.down = false
	for c := range l.open {
		if c.silent.Load() {
			c.client.Close()
			c.server.Close()
		}
	}
}
