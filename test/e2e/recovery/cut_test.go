//go:build e2e && linux

package recovery

import (
	"io"
	"net"
	"net/netip"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/cpjoin/cpjoin/test/harness"
)

// No connection lasts for a quarter of the database, so a transfer that began again would never end.
func (r rig) snapshotOverACutLink(t *testing.T) {
	const lifetime = 9 << 20
	listener, err := r.Listen(t.Context(), "tcp", "127.0.0.1:0")
	harness.Must(t, err)
	defer listener.Close()
	var cuts atomic.Int32
	relay := func(client net.Conn) {
		defer client.Close()
		server, err := r.Dial(t.Context(), "tcp", netip.AddrPortFrom(r.Node(1).Address, 6443).String())
		if err != nil {
			return
		}
		defer server.Close()
		go func() {
			_, _ = io.Copy(server, client)
			server.Close()
		}()
		if _, err := io.CopyN(client, server, lifetime); err == nil {
			cuts.Add(1)
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client)
		}
	}()
	r.Plugin(t, "etcd", "snapshot", filepath.Join(t.TempDir(), "etcd.db"), "--server=https://"+listener.Addr().String(),
		"--tls-server-name=kubernetes").Exits(0)
	if cuts.Load() < 4 {
		t.Errorf("the link was cut only %d times", cuts.Load())
	}
	for node := 1; node <= 3; node++ {
		r.Shell(t, node, "! find /proc/[0-9]*/fd -lname '*cpjoin-spool*' 2>/dev/null | grep .")
	}
}
