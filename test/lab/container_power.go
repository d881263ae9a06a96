//go:build linux

package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// container is a node that shares this machine's kernel.
type container struct{ *Node }

func (n container) made() bool { return exists(filepath.Join(n.dir(), "config.json")) }

func (n container) create(ctx context.Context, r *release) error {
	if _, err := n.mountRoot(ctx, r, r.rootfs); err != nil {
		return err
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
	if err := n.cluster.network().connect(ctx, n.Node); err != nil {
		return err
	}
	spec, err := json.Marshal(n.containerSpec())
	if err != nil {
		return err
	}
	return writeFile(filepath.Join(n.dir(), "config.json"), spec, 0o600)
}

func (n container) switchOn(ctx context.Context) error {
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

// switchOff kills every process, and takes the node off the network.
func (n container) switchOff(ctx context.Context) error {
	if err := n.deleteContainer(ctx); err != nil {
		return err
	}
	if err := ipBatch(ctx, workstationNetns, "link set "+n.bridgePort()+" down"); err != nil {
		return err
	}
	// The network namespace outlives the container, and a machine's firewall rules would not.
	return run(ctx, "nsenter", "--net="+netnsPath(n.netns()), "nft", "flush", "ruleset")
}

func (n container) command(ctx context.Context, argv []string) *exec.Cmd {
	return runc(ctx, append([]string{"exec", n.Name}, argv...)...)
}

// LimitCPU holds a container node to that share of one core.
func (n *Node) LimitCPU(ctx context.Context, share float64) error {
	const period = 100_000
	_, err := output(runc(ctx, "update", fmt.Sprint("--cpu-period=", period),
		fmt.Sprint("--cpu-quota=", int(share*period)), n.Name))
	return err
}

func (n container) running(ctx context.Context) bool { return n.status(ctx) == "running" }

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
