package etcd_test

import (
	"context"
	"crypto/tls"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/host"
	simetcd "github.com/cpjoin/cpjoin/test/sim/etcd"
)

// snapshot returns the error of a snapshot, and sees that it leaves a private file or nothing.
func (f *fixture) snapshot() error {
	f.Helper()
	dir := filepath.Join(f.TempDir(), "snapshots")
	_, err := f.client.Snapshot(f.ctx, filepath.Join(dir, "etcd.db"))
	left, _ := os.ReadDir(dir)
	if err != nil && len(left) == 0 {
		return err
	}
	info, statErr := os.Stat(filepath.Join(dir, "etcd.db"))
	if err != nil || statErr != nil || len(left) != 1 || info.Mode().Perm() != 0o600 {
		f.Fatalf("it returned %v and left %v", err, left)
	}
	return nil
}

func (f *fixture) failSnapshots(fail func(url string) error) {
	f.hook = func(_ context.Context, call simetcd.Call, serve func() error) error {
		if call.Method == "Snapshot" {
			if err := fail(call.URL); err != nil {
				return err
			}
		}
		return serve()
	}
}

// garbledConn adds a byte to each snapshot.
type garbledConn struct{ etcd.Conn }

func (c garbledConn) Snapshot(ctx context.Context, member etcd.Member, to io.Writer) error {
	if _, err := to.Write([]byte{0}); err != nil {
		return err
	}
	return c.Conn.Snapshot(ctx, member, to)
}

func TestSnapshot(t *testing.T) {
	simulate(t, "spares the leader and skips the dead", 3, func(f *fixture) {
		f.kill(3)
		f.succeeds(f.snapshot())
		f.did("Snapshot 2")
	})
	simulate(t, "moves on from a node with no disk space", 2, func(f *fixture) {
		f.failSnapshots(func(url string) error { return map[string]error{clientURL(2): host.ErrNoSpace}[url] })
		f.succeeds(f.snapshot())
		f.did("Snapshot 1")
	})
	simulate(t, "says how much disk space it needs", 1, func(f *fixture) {
		f.failSnapshots(func(string) error { return host.ErrNoSpace })
		f.fails(f.snapshot(), "member n1 holds 4 MiB")
	})
	simulate(t, "tries three times", 1, func(f *fixture) {
		tries := 0
		f.failSnapshots(func(string) error { tries++; return io.ErrUnexpectedEOF })
		f.fails(f.snapshot(), "unexpected EOF")
		if tries != 3 {
			f.Errorf("it tried %d times", tries)
		}
	})
	simulate(t, "keeps no damaged file", 1, func(f *fixture) {
		f.ctx = etcd.WithConnector(f.ctx, func(url string, config *tls.Config, dial etcd.Dialer) (etcd.Conn, error) {
			conn, err := f.Connector(nil)(url, config, dial)
			return garbledConn{conn}, err
		})
		f.fails(f.snapshot(), "its checksum does not match")
	})
}
