package upgrade

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/rehearse"
)

const (
	// workersScreenedAtOnce bounds light work on many workers, and so their helper pods, unless --parallel is more.
	workersScreenedAtOnce = 64
	// mostUnentered ends the screening. Each such worker blocks the run, and may keep a helper pod until that ends.
	mostUnentered = 20
)

func (j *job) width() int { return max(workersScreenedAtOnce, j.options.Parallel) }

// screen makes, on each of many workers, the checks that need no new binary, and leaves no helper pod there.
func (j *job) screen(ctx context.Context) error {
	workers := filter.Where(j.nodes, func(n *node) bool { return n.transient })
	if len(workers) == 0 {
		return nil
	}
	if err := j.findTarget(ctx); err != nil {
		return err
	}
	var unentered atomic.Int32
	return j.Session.Show(ctx, fmt.Sprintf("check the %d workers", len(workers)), func(ctx context.Context) error {
		return await.Each(ctx, j.width(), workers, func(n *node, ctx context.Context) error {
			if unentered.Load() >= mostUnentered && j.Blocked() {
				return nil
			}
			if err := n.screen(ctx); err != nil {
				return fmt.Errorf("inspecting %s: %w", n.Name, err)
			}
			if n.Host == nil {
				unentered.Add(1)
			}
			return nil
		})
	})
}

func (n *node) screen(ctx context.Context) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	// A node without files has a finding, or a guard that must be settled first.
	if err := n.inspect(ctx); err != nil || n.Files == nil {
		return err
	}
	if n.RunsAPIServer() {
		n.transient = false // it lacks its label and its mirror pods
		return nil
	}
	defer n.Host.Leave(ctx)
	// Nothing later asks for these, and a node has an interface for each of its pods.
	n.Machine.Interfaces, n.Machine.Addresses, n.Machine.Listening = nil, nil, nil
	if n.job.options.KeepVersions {
		return n.findForeignConfig(ctx)
	}
	return await.All(ctx, n.inspectCapacity, n.findForeignConfig, n.screenRestart, n.screenPackages,
		func(ctx context.Context) error {
			return n.checkPodCapacity(ctx, []*versionStep{{version: n.job.target}})
		})
}

// screenRestart rehearses the kubelet that runs, which is the way back. What has changed on a machine since its
// kubelet started is its own, so no other worker can stand for it.
func (n *node) screenRestart(ctx context.Context) (err error) {
	running, target := n.KubeletVersion(), n.job.target
	if n.job.onlyDelivers || running == target || running != n.Machine.KubeletVersion {
		return nil
	}
	n.restart, err = rehearse.Kubelet{
		Client: n.job.Session.Client, Host: n.Host, Node: n.Object,
		Drained: kubeadm.MinorOf(running) != kubeadm.MinorOf(target) && !n.job.options.NoDrain,
	}.Check(ctx)
	return err
}

// screenPackages leaves out a node that uses its packages, since a pin shows only once they are downloaded.
func (n *node) screenPackages(ctx context.Context) error {
	if n.job.downloader.UsesPackages(n.installed) || n.hasBinaries(n.job.target) ||
		n.installed.Binaries["kubelet"] == "" {
		return nil
	}
	return n.checkDowngrade(ctx, n.job.target)
}

// visit works on a node, which has a helper pod meanwhile.
func (n *node) visit(ctx context.Context, work func(*node, context.Context) error) error {
	if n.transient {
		if err := n.Host.Return(ctx); err != nil {
			return err
		}
		defer n.Host.Leave(ctx)
	}
	return work(n, ctx)
}

// visitEach works on --parallel nodes at once.
func (j *job) visitEach(ctx context.Context, nodes []*node, work func(*node, context.Context) error) error {
	return await.Each(ctx, j.options.Parallel, nodes, func(n *node, ctx context.Context) error {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		return n.visit(ctx, work)
	})
}
