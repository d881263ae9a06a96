//go:build linux

package lab

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"github.com/vishvananda/netns"
)

// Command runs a program on the workstation: in the lab's network, with the admin's kubeconfig, kubectl on PATH
// and no proxy. The command's Process is the program itself, so signals reach it.
func (c *Cluster) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "nsenter",
		append([]string{"--net=" + netnsPath(workstationNetns), "--", name}, args...)...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		key, _, _ := strings.Cut(variable, "=")
		return key == "KUBECONFIG" || key == "PATH" || strings.HasSuffix(strings.ToLower(key), "_proxy")
	})
	cmd.Env = append(cmd.Env, "KUBECONFIG="+c.Kubeconfig(), "PATH="+statePath("bin")+":"+os.Getenv("PATH"))
	return cmd
}

// Workstation returns the address that the workstation shares with the load balancer.
func (c *Cluster) Workstation() netip.Addr { return c.network().workstation() }

// Dial connects from the workstation to an IP address and port.
func (c *Cluster) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return dialFrom(ctx, workstationNetns, network, address)
}

func dialFrom(ctx context.Context, namespace, network, address string) (conn net.Conn, err error) {
	if err := checkLiteral(address); err != nil {
		return nil, err
	}
	err = inNetns(namespace, func() (err error) {
		conn, err = (&net.Dialer{}).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Listen listens on the workstation, at an IP address and port. Nodes and pods can reach the Workstation address.
func (c *Cluster) Listen(ctx context.Context, network, address string) (listener net.Listener, err error) {
	if err := checkLiteral(address); err != nil {
		return nil, err
	}
	err = inNetns(workstationNetns, func() (err error) {
		listener, err = (&net.ListenConfig{}).Listen(ctx, network, address)
		return err
	})
	return listener, err
}

// checkLiteral refuses host names, which Go would look up on other threads, outside the lab's network.
func checkLiteral(address string) error {
	if _, err := netip.ParseAddrPort(address); err != nil {
		return fmt.Errorf("%q is not an IP address and port, and the lab has no DNS: %w", address, err)
	}
	return nil
}

// inNetns runs do on a thread in that network namespace. Sockets that it opens stay there.
func inNetns(name string, do func() error) error {
	target, err := netns.GetFromPath(netnsPath(name))
	if err != nil {
		return fmt.Errorf("opening network namespace %s: %w", name, err)
	}
	defer target.Close()
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		home, err := netns.Get()
		if err != nil {
			done <- err
			return
		}
		defer home.Close()
		err = netns.Set(target)
		if err == nil {
			err = do()
		}
		if netns.Set(home) == nil {
			runtime.UnlockOSThread() // otherwise the thread ends with this goroutine
		}
		done <- err
	}()
	return <-done
}

// startService runs a program on the workstation until Down, with its output in state/NAME.log and its ID in
// state/NAME.pid.
func (c *Cluster) startService(ctx context.Context, name, program string, args ...string) error {
	cmd := c.Command(context.WithoutCancel(ctx), program, args...)
	if err := startDetached(cmd, statePath(name+".log")); err != nil {
		return err
	}
	go func() { _ = cmd.Wait() }() // reaps it
	return writeFile(statePath(name+".pid"), fmt.Append(nil, cmd.Process.Pid), 0o644)
}

func (c *Cluster) awaitService(ctx context.Context, name, address string) error {
	err := eventually(ctx, bootTimeout, name, func(ctx context.Context) error {
		conn, err := c.Dial(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	if err != nil {
		log, _ := os.ReadFile(statePath(name + ".log"))
		return fmt.Errorf("%w\n%s", err, log)
	}
	return nil
}
