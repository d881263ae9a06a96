//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// bootTimeout allows for an emulated machine.
const bootTimeout = 5 * time.Minute

// hardware is what a node runs on: a container, or a whole machine.
type hardware interface {
	made() bool
	create(context.Context, *release) error
	running(context.Context) bool
	switchOn(context.Context) error
	switchOff(context.Context) error
	command(ctx context.Context, argv []string) *exec.Cmd
}

func (n *Node) hardware() hardware {
	if n.isMachine() {
		return machine{n}
	}
	return container{n}
}

func (n *Node) isMachine() bool { return n.Number == n.cluster.record.Options.Machine }

// Boot makes node n and powers it on: a machine with containerd, kubeadm, the kubelet and the cluster's images,
// not joined. A node that has been made already is only powered on.
func (c *Cluster) Boot(ctx context.Context, n int) (*Node, error) {
	if n < 1 || n > MaxNodes {
		return nil, fmt.Errorf("there is no node %d: they are numbered from 1 to %d", n, MaxNodes)
	}
	node := c.Node(n)
	if !node.hardware().made() {
		r, err := c.release(ctx)
		if err != nil {
			return nil, err
		}
		if err := node.hardware().create(ctx, r); err != nil {
			return nil, errors.Join(fmt.Errorf("making %s: %w", node.Name, err),
				node.destroy(context.WithoutCancel(ctx)))
		}
	}
	if err := node.PowerOn(ctx); err != nil {
		return nil, err
	}
	// containerd tells systemd that it is up before its CRI service is, and kubeadm asks only once.
	if err := eventually(ctx, bootTimeout, node.Name+"'s CRI service", node.askCRIVersion); err != nil {
		return nil, err
	}
	return node, nil
}

// askCRIVersion makes kubeadm's first call with curl, since the nodes have no crictl.
// Five zero bytes are an empty gRPC message.
func (n *Node) askCRIVersion(ctx context.Context) error {
	headers, err := n.Run(ctx, "sh", "-c", `head -c 5 /dev/zero | curl -sS --max-time 5 --http2-prior-knowledge \
		--unix-socket /run/containerd/containerd.sock -H content-type:application/grpc --data-binary @- \
		--dump-header - --output /dev/null http://localhost/runtime.v1.RuntimeService/Version`)
	if err == nil && !strings.Contains(headers, "grpc-status: 0") {
		return fmt.Errorf("containerd answered: %s", headers)
	}
	return err
}

// cloneContainerdRoot shares the images' files through hard links, since containerd never changes them, and copies
// its databases. That takes milliseconds where an import takes seconds, and the nodes share one page cache.
func cloneContainerdRoot(ctx context.Context, from, to string) error {
	if err := run(ctx, "cp", "--archive", "--link", "--no-target-directory", from, to); err != nil {
		return err
	}
	databases, err := fs.Glob(os.DirFS(from), "*/*.db")
	if err != nil {
		return err
	}
	for _, database := range databases {
		if err := run(ctx, "cp", "--remove-destination", filepath.Join(from, database),
			filepath.Join(to, database)); err != nil {
			return err
		}
	}
	return nil
}

// PowerOn starts the node, unless it is running, and returns when its containerd answers.
func (n *Node) PowerOn(ctx context.Context) error {
	if !n.hardware().made() {
		return fmt.Errorf("%s does not exist: boot or join it first", n.Name)
	}
	if !n.hardware().running(ctx) {
		if err := n.hardware().switchOn(ctx); err != nil {
			return err
		}
	}
	return eventually(ctx, bootTimeout, n.Name+" to boot", func(ctx context.Context) error {
		_, err := n.Run(ctx, "systemctl", "is-active", "containerd.service")
		return err
	})
}

// PowerOff cuts the node's power. Its disk stays, but a whole machine loses what it had not synced.
func (n *Node) PowerOff(ctx context.Context) error {
	if !n.hardware().made() {
		return fmt.Errorf("%s does not exist: boot or join it first", n.Name)
	}
	return n.hardware().switchOff(ctx)
}
