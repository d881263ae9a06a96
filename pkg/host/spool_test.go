//go:build linux

package host

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// serveOnce answers one byte with data, and closes sent when all of it has left.
func serveOnce(t *testing.T, data []byte) (address string, sent chan struct{}) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	sent = make(chan struct{})
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			_, _ = conn.Read(make([]byte, 1))
			_, _ = conn.Write(data)
			close(sent)
		}
	}()
	return listener.Addr().String(), sent
}

func spoolIn(t *testing.T) string {
	before := spoolDirs
	t.Cleanup(func() { spoolDirs = before })
	spoolDirs = []string{t.TempDir()}
	return spoolDirs[0]
}

func openBelow(dir string) (open []string) {
	descriptors, _ := filepath.Glob("/proc/[0-9]*/fd/[45]")
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); strings.HasPrefix(target, dir) {
			open = append(open, descriptor)
		}
	}
	return open
}

func TestASpoolFreesTheServerFromItsReader(t *testing.T) {
	data := make([]byte, 48<<20)
	_, _ = rand.Read(data)
	// This machine's own disk may be just above a threshold that a spool must not cross.
	script := spoolScript
	t.Cleanup(func() { spoolScript = script })
	spoolScript = `stat() { if [ "$1" = -f ]; then echo xfs 1048576 100000 50000; else command stat "$@"; fi; }` + "\n" + script
	for name, test := range map[string]struct{ limit, read, want int }{
		"read to its end":   {limit: len(data), read: 2 * len(data), want: len(data)},
		"closed early":      {limit: len(data), read: 10, want: 10},
		"more than allowed": {limit: 1<<20 - 1, read: len(data), want: 1 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			dir := spoolIn(t)
			address, sent := serveOnce(t, data)
			conn, err := hostHere(t, rand.Text(), false).Dial(WithSpool(t.Context(), int64(test.limit)), address)
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			_, _ = conn.Write([]byte("?"))
			if test.limit == len(data) {
				select {
				case <-sent:
				case <-time.After(30 * time.Second):
					t.Fatal("the server waits for the reader")
				}
				if named, _ := os.ReadDir(dir); len(named) > 0 || len(openBelow(dir)) == 0 {
					t.Errorf("the spool is not an unlinked file: %v", named)
				}
			}
			got, _ := io.ReadAll(io.LimitReader(conn, int64(test.read)))
			if !bytes.Equal(got, data[:test.want]) {
				t.Errorf("got %d bytes, want the first %d", len(got), test.want)
			}
			conn.Close()
			for deadline := time.Now().Add(10 * time.Second); len(
				openBelow(dir)) > 0; time.Sleep(20 * time.Millisecond) {
				if time.Now().After(deadline) {
					t.Fatalf("the spool is still held by %v", openBelow(dir))
				}
			}
		})
	}
}

func TestASpoolLeavesFreeSpace(t *testing.T) {
	address, _ := serveOnce(t, nil)
	spoolIn(t)
	if _, err := hostHere(t, rand.Text(), false).Dial(WithSpool(t.Context(), 1<<55),
		address); !errors.Is(err, ErrNoSpace) {
		t.Errorf("got %v", err)
	}
	// What stat says of the file system, in MiB, for a spool of 1 GiB.
	for disk, fits := range map[string]bool{
		"ext2/ext3 1048576 100000 50000": true,
		"ext2/ext3 1048576 100000 15500": false,
		"ext2/ext3 1048576 100000 14000": true,
		"ext2/ext3 1048576 100000 10500": false,
		"xfs 1048576 100000 1200":        false,
		"tmpfs 1048576 2000 1000":        false,
	} {
		address, _ := serveOnce(t, nil)
		hostname, port, _ := net.SplitHostPort(address)
		output, _ := exec.Command("bash", "-c", "stat() { echo "+disk+"; }\n"+spoolScript, "spool", "open",
			hostname, port, "1073741824", t.TempDir()).Output()
		for _, holder := range strings.Fields(strings.TrimPrefix(string(output), "+")) {
			_ = exec.Command("kill", "--", "-"+holder).Run() // it may have ended
		}
		if strings.HasPrefix(string(output), "+") != fits {
			t.Errorf("%s: printed %q", disk, output)
		}
	}
}

func TestASpoolIsTakenUpWhereAStreamWasCut(t *testing.T) {
	data := make([]byte, 8<<20)
	_, _ = rand.Read(data)
	spoolIn(t)
	address, _ := serveOnce(t, data)
	conn, err := hostHere(t, rand.Text(), false).Dial(WithSpool(t.Context(), int64(len(data))), address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, _ = conn.Write([]byte("?"))
	var got bytes.Buffer
	for err == nil {
		_, err = io.CopyN(&got, conn, 3_000_001)
		conn.(*spooledConn).current.Load().Close()
	}
	if !bytes.Equal(got.Bytes(), data) {
		t.Errorf("got %d bytes of %d, or others: %v", got.Len(), len(data), err)
	}
}
