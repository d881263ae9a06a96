//go:build e2e && linux

package apiport

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// machine is a network namespace without a name, which goes when the test ends.
type machine struct {
	*testing.T
	handle netns.NsHandle
}

func newMachine(t *testing.T) machine {
	m := machine{T: t}
	var err error
	onOwnThread(func() { m.handle, err = netns.New() })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { m.handle.Close() })
	m.shell("ip link set lo up")
	return m
}

// onOwnThread runs do on a thread that ends with it, so that its namespace reaches nothing else.
func onOwnThread(do func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		do()
	}()
	<-done
}

func (m machine) inside(do func() error) (err error) {
	onOwnThread(func() {
		err = netns.Set(m.handle)
		if err == nil {
			err = do()
		}
	})
	return err
}

func (m machine) shell(format string, args ...any) {
	m.Helper()
	var output []byte
	script := fmt.Sprintf(format, args...)
	if err := m.inside(func() (err error) {
		output, err = exec.CommandContext(m.Context(), "sh", "-ec", script).CombinedOutput()
		return err
	}); err != nil {
		m.Fatalf("%s\n%v: %s", script, err, output)
	}
}

// plug joins another machine to this one's bridge.
func (m machine) plug(other machine, port string) {
	m.shell("ip link add %[1]s type veth peer name eth0 netns /proc/%[2]d/fd/%[3]d; ip link set %[1]s master br0 up",
		port, unix.Getpid(), other.handle)
	other.shell("ip link set eth0 up")
}

// listen hands each connection to serve. A transparent listener is as systemd makes the relay's.
func (m machine) listen(address string, transparent bool, serve func(net.Conn)) net.Listener {
	m.Helper()
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		if transparent {
			_ = raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_IP, unix.IP_TRANSPARENT, 1) })
		}
		return err
	}}
	config.SetMultipathTCP(false)
	var listener net.Listener
	if err := m.inside(func() (err error) {
		listener, err = config.Listen(m.Context(), "tcp", address)
		return err
	}); err != nil {
		m.Fatal(err)
	}
	m.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return listener
}

// serveAs answers each line with the name.
func (m machine) serveAs(name string) net.Listener {
	return m.listen(":6443", false, func(conn net.Conn) {
		for lines := bufio.NewScanner(conn); lines.Scan(); {
			_, _ = io.WriteString(conn, name)
		}
	})
}

func (m machine) relay(from, to netip.AddrPort) {
	m.listen(from.String(), true, func(conn net.Conn) {
		if onward, err := m.dial(to, 0); err == nil {
			defer onward.Close()
			go func() { _, _ = io.Copy(conn, onward) }()
			_, _ = io.Copy(onward, conn)
		}
	})
}

func (m machine) dial(address netip.AddrPort, user int) (conn net.Conn, err error) {
	err = m.inside(func() (err error) {
		// A socket belongs to the file system user of the thread that makes it.
		if err := unix.Setfsuid(user); err != nil {
			return err
		}
		conn, err = (&net.Dialer{Timeout: 900 * time.Millisecond}).DialContext(m.Context(), "tcp", address.String())
		return err
	})
	return conn, err
}

// reaches fails the test unless a new connection meets that server, or an error with those words.
func (m machine) reaches(want string, address netip.AddrPort, user int) net.Conn {
	m.Helper()
	conn, err := m.dial(address, user)
	got := fmt.Sprint(err)
	if err == nil {
		m.Cleanup(func() { conn.Close() })
		got = ask(conn)
	}
	if !strings.Contains(got, want) {
		m.Errorf("user %d to %s: got %s, want %s", user, address, got, want)
	}
	return conn
}

func ask(conn net.Conn) string {
	if conn == nil {
		return "no connection"
	}
	_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
	answer := make([]byte, 16)
	_, _ = io.WriteString(conn, "who\n")
	size, err := conn.Read(answer)
	if err != nil {
		return err.Error()
	}
	return string(answer[:size])
}
