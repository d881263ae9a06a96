package etcd

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
)

const chunks = 1024

var chunk = bytes.Repeat([]byte("x"), 32<<10)

type snapshotServer struct {
	etcdserverpb.UnimplementedMaintenanceServer
	sent chan struct{}
}

func (s *snapshotServer) Snapshot(
	_ *etcdserverpb.SnapshotRequest, stream etcdserverpb.Maintenance_SnapshotServer,
) error {
	defer close(s.sent)
	for range chunks {
		if err := stream.Send(&etcdserverpb.SnapshotResponse{Blob: chunk}); err != nil {
			return err
		}
	}
	return nil
}

// spooledConn stands in for a node: it takes in all that the server sends, and counts what is read of it.
type spooledConn struct {
	net.Conn
	spool *io.PipeReader
	read  *atomic.Int64
}

func (c spooledConn) Read(buffer []byte) (int, error) {
	count, err := c.spool.Read(buffer)
	c.read.Add(int64(count))
	return count, err
}

func spoolingConn(read *atomic.Int64) *grpcConn {
	return &grpcConn{dial: func(_ context.Context, address string) (net.Conn, error) {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return nil, err
		}
		pieces := make(chan []byte, 1<<16)
		reader, writer := io.Pipe()
		go func() {
			defer close(pieces)
			_, _ = io.Copy(writerFunc(func(data []byte) { pieces <- bytes.Clone(data) }), conn)
		}()
		go func() {
			defer writer.Close()
			for piece := range pieces {
				_, _ = writer.Write(piece)
			}
		}()
		return spooledConn{conn, reader, read}, nil
	}}
}

type writerFunc func([]byte)

func (f writerFunc) Write(data []byte) (int, error) {
	f(data)
	return len(data), nil
}

func TestEtcdSendsASnapshotWithoutWaitingForTheReader(t *testing.T) {
	// This server has no gateway, so the larger one falls back.
	for _, size := range []int64{32 << 20, 8 << 30} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		server, etcd := grpc.NewServer(), &snapshotServer{sent: make(chan struct{})}
		etcdserverpb.RegisterMaintenanceServer(server, etcd)
		go func() { _ = server.Serve(listener) }()
		defer server.Stop()

		var read atomic.Int64
		written := 0
		member := Member{ClientURLs: []string{"http://" + listener.Addr().String()}, DBSize: size}
		err = spoolingConn(&read).Snapshot(t.Context(), member, writerFunc(func(data []byte) {
			if written == 0 {
				select {
				case <-etcd.sent:
				case <-time.After(15 * time.Second):
					t.Error("etcd waits for the reader")
				}
			}
			written += len(data)
			if read.Load()-int64(written) > 2*readAhead {
				t.Fatalf("%d bytes are held in memory", read.Load()-int64(written))
			}
		}))
		if err != nil || written != chunks*len(chunk) {
			t.Errorf("got %d bytes: %v", written, err)
		}
	}
}

func TestADatabaseBeyondTheWindowComesByTheGateway(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, blob := range []string{r.Proto, r.URL.Path} {
			_ = json.NewEncoder(w).Encode(map[string]any{
				"result": map[string]any{"remaining_bytes": "1", "blob": []byte(blob)},
			})
		}
	}))
	defer server.Close()
	var got strings.Builder
	err := spoolingConn(new(atomic.Int64)).Snapshot(t.Context(),
		Member{ClientURLs: []string{server.URL}, DBSize: 3 << 30}, &got)
	if err != nil || got.String() != "HTTP/1.1/v3/maintenance/snapshot" {
		t.Errorf("got %q, %v", got.String(), err)
	}
}
