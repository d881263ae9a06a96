//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

var nodeCgroup = regexp.MustCompile(`/cpjoin-n[1-9](\.scope)?(/|$)`)

// Down removes the cluster, with its processes, mounts, cgroups and network namespaces, and keeps what was built.
// With no lab up it does nothing.
func Down() error { return down(context.Background()) }

func down(ctx context.Context) error {
	if !exists(statePath()) {
		if exists(netnsPath(workstationNetns)) {
			return fmt.Errorf(
				"the lab that is up does not keep its state in %s; set CPJOIN_LAB_DIR as it was set for `lab up`",
				Dir())
		}
		return nil
	}
	if err := Available(); err != nil {
		return err
	}
	var group errgroup.Group
	for n := 1; n <= MaxNodes; n++ {
		group.Go(func() error { return (&Cluster{}).Node(n).destroy(ctx) })
	}
	if err := errors.Join(group.Wait(), deleteNetns(ctx, workstationNetns), removeCgroups(ctx)); err != nil {
		return err
	}
	return removeTree(ctx, statePath())
}

// destroy removes however much of the node exists.
func (n *Node) destroy(ctx context.Context) error {
	if err := n.deleteContainer(ctx); err != nil {
		return err
	}
	if err := deleteNetns(ctx, n.netns()); err != nil {
		return err
	}
	root := filepath.Join(n.dir(), "rootfs")
	if err := unix.Unmount(root, unix.MNT_DETACH); err != nil && !errors.Is(err, unix.EINVAL) &&
		!errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("unmounting %s: %w", root, err)
	}
	return removeTree(ctx, n.dir())
}

// deleteNetns first kills the processes in the namespace, other than this one.
func deleteNetns(ctx context.Context, name string) error {
	if !exists(netnsPath(name)) {
		return nil
	}
	err := eventually(ctx, time.Minute, "the processes in "+name+" to end", func(ctx context.Context) error {
		listing, err := output(command(ctx, "ip", "netns", "pids", name))
		if err != nil {
			return err
		}
		var alive []int
		for field := range strings.FieldsSeq(listing) {
			if pid, err := strconv.Atoi(field); err == nil && pid != os.Getpid() &&
				unix.Kill(pid, unix.SIGKILL) == nil {
				alive = append(alive, pid)
			}
		}
		if len(alive) > 0 {
			return fmt.Errorf("%v are still there", alive)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return run(ctx, "ip", "netns", "delete", name)
}

// removeCgroups removes what runc leaves of the nodes' cgroups, as in hierarchies that it does not manage.
func removeCgroups(ctx context.Context) error {
	return eventually(ctx, time.Minute, "the nodes' cgroups to empty", func(context.Context) error {
		var failures error
		for _, dir := range slices.Backward(nodeCgroups()) {
			if err := os.Remove(dir); !errors.Is(err, fs.ErrNotExist) {
				failures = errors.Join(failures, err)
			}
		}
		return failures
	})
}

// nodeCgroups lists parents before their children.
func nodeCgroups() []string {
	var dirs []string
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && nodeCgroup.MatchString(path) { // others' cgroups may vanish during the walk
			dirs = append(dirs, path)
		}
		return nil
	})
	return dirs
}
