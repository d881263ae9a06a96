//go:build linux

package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const bootTimeout = 2 * time.Minute

// Boot makes node n and powers it on: a machine with containerd, kubeadm, the kubelet and the cluster's images,
// not joined. A node that has been made already is only powered on.
func (c *Cluster) Boot(ctx context.Context, n int) (*Node, error) {
	if n < 1 || n > MaxNodes {
		return nil, fmt.Errorf("there is no node %d: they are numbered from 1 to %d", n, MaxNodes)
	}
	node := c.Node(n)
	if !node.made() {
		r, err := c.release(ctx)
		if err != nil {
			return nil, err
		}
		if err := node.create(ctx, r); err != nil {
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

func (n *Node) made() bool { return exists(filepath.Join(n.dir(), "config.json")) }

func (n *Node) create(ctx context.Context, r *release) error {
	root, upper, work := filepath.Join(n.dir(), "rootfs"), filepath.Join(n.dir(), "upper"),
		filepath.Join(n.dir(), "work")
	for _, dir := range []string{root, upper, work} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	layers := fmt.Sprintf("lowerdir=%s:%s,upperdir=%s,workdir=%s", r.packages(), r.rootfs, upper, work)
	if err := unix.Mount("overlay", root, "overlay", 0, layers); err != nil {
		return fmt.Errorf("mounting an overlay at %s: %w; set CPJOIN_LAB_DIR to a directory on ext4 or XFS", root, err)
	}
	data := n.cluster.facts()
	data.Node = n
	if err := customize(ctx, root, data); err != nil {
		return err
	}
	if data.CoreDNS {
		if err := n.cluster.giveResolver(root); err != nil {
			return err
		}
	}
	if err := run(ctx, "cp", "--archive", filepath.Join(r.rootfs, "var"), n.dir()); err != nil {
		return err
	}
	images, err := n.cluster.containerdRoot(ctx, r)
	if err != nil {
		return err
	}
	if err := cloneContainerdRoot(ctx, images, filepath.Join(n.dir(), "var/lib/containerd")); err != nil {
		return err
	}
	if err := data.Network.connect(ctx, n); err != nil {
		return err
	}
	spec, err := json.Marshal(n.containerSpec())
	if err != nil {
		return err
	}
	return writeFile(filepath.Join(n.dir(), "config.json"), spec, 0o600)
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
	if !n.made() {
		return fmt.Errorf("%s does not exist: boot or join it first", n.Name)
	}
	if !n.running(ctx) {
		if err := n.startContainer(ctx); err != nil {
			return err
		}
	}
	return eventually(ctx, bootTimeout, n.Name+" to boot", func(ctx context.Context) error {
		_, err := n.Run(ctx, "systemctl", "is-active", "containerd.service")
		return err
	})
}

func (n *Node) startContainer(ctx context.Context) error {
	if err := n.deleteContainer(ctx); err != nil { // left by a node that shut itself down
		return err
	}
	if err := ipBatch(ctx, workstationNetns, "link set "+n.bridgePort()+" up"); err != nil {
		return err
	}
	console := filepath.Join(n.dir(), "console.log")
	cmd := runc(ctx, "run", "--detach", "--bundle", n.dir(), n.Name)
	if err := startDetached(cmd, console); err != nil {
		return err
	}
	if err := cmd.Wait(); err != nil {
		log, _ := os.ReadFile(console)
		return fmt.Errorf("starting %s: %w: %s", n.Name, err, log)
	}
	return nil
}

// PowerOff kills every process on the node and takes it off the network. Its disk stays.
func (n *Node) PowerOff(ctx context.Context) error {
	if !n.made() {
		return fmt.Errorf("%s does not exist: boot or join it first", n.Name)
	}
	if err := n.deleteContainer(ctx); err != nil {
		return err
	}
	if err := ipBatch(ctx, workstationNetns, "link set "+n.bridgePort()+" down"); err != nil {
		return err
	}
	// The network namespace outlives the container, and a machine's firewall rules would not.
	return run(ctx, "nsenter", "--net="+netnsPath(n.netns()), "nft", "flush", "ruleset")
}

func (n *Node) running(ctx context.Context) bool { return n.status(ctx) == "running" }

// status is runc's word for the container, and is empty if there is none.
func (n *Node) status(ctx context.Context) string {
	report, err := output(runc(ctx, "state", n.Name))
	var state struct{ Status string }
	if err != nil || json.Unmarshal([]byte(report), &state) != nil {
		return ""
	}
	return state.Status
}

// deleteContainer retries, because on a busy machine runc gives up on cgroups whose processes are still dying.
func (n *Node) deleteContainer(ctx context.Context) error {
	if !exists(statePath("runc", n.Name)) {
		return nil
	}
	return eventually(ctx, time.Minute, n.Name+" to stop", func(ctx context.Context) error {
		_, err := output(runc(ctx, "delete", "--force", n.Name))
		return err
	})
}
