package upgrade

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/drain"
	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// journalEntry is the details of "upgrade.NODE" in the journal.
type journalEntry struct {
	// Cordoned means that cpjoin cordoned the node, and so must uncordon it.
	Cordoned bool `json:"cordoned,omitempty"`
	// Drained means that the steps which remain expect an empty node, although it may be uncordoned meanwhile.
	Drained bool `json:"drained,omitempty"`
	// Corefile is the user's, from a run that let kubeadm overwrite it.
	Corefile string `json:"corefile,omitempty"`
	// AddOnsFrom is the ClusterConfiguration that the add-ons were made from, which the cluster may no longer store.
	AddOnsFrom string `json:"addOnsFrom,omitempty"`
	// NewConfig means that nodes may run a --config that the cluster has not yet stored.
	NewConfig bool `json:"newConfig,omitempty"`
}

func (j *job) record(ctx context.Context, node string, entry journalEntry) error {
	return j.journal.Record(ctx, node, j.options.command(j.target), entry)
}

// command returns the command line that finishes this upgrade, for the journal. It keeps the flags without which a
// second run would do something else. Paths and hooks may be private, and are only named.
func (o Options) command(target string) string {
	command := "kubectl cpjoin upgrade apply " + target
	add := func(given bool, flag string) {
		if given {
			command += " " + flag
		}
	}
	add(len(o.Nodes) > 0, "--nodes "+strings.Join(o.Nodes, ","))
	if o.Selector != nil {
		add(!o.Selector.Empty(), "-l '"+o.Selector.String()+"'")
	}
	add(o.ControlPlaneOnly, "--control-plane-only")
	add(o.Config.cluster != "", "--config FILE")
	add(len(o.Patches) > 0, "--patches DIR")
	add(o.BeforeNode != "", "--before-node CMD")
	add(o.AfterNode != "", "--after-node CMD")
	return command
}

// runsAheadOfConfig reports that the node gets a --config before the cluster stores it.
func (u *nodeUpgrade) runsAheadOfConfig() bool {
	return u.RunsAPIServer() && u.to == u.job.lastStep() && u.job.options.Config.cluster != "" && !u.byKubeadm() &&
		u.job.changesConfig(u.to)
}

func (u *nodeUpgrade) claimStep() operation.Step {
	step := u.step("note it in the journal", u.claim)
	if u.drains {
		step.Description = "cordon and drain it"
	}
	// One step per node undoes it, wherever the run stops.
	if u == u.upgrades[0] {
		step.Undo, step.Pending = u.suspend, func() bool { return u.journaled }
	}
	if u != u.upgrades[0] || !u.journaled {
		step.Forget = u.release
	}
	return step
}

func (u *nodeUpgrade) claim(ctx context.Context) error {
	if u.RunsAPIServer() {
		if err := u.job.ControlPlane.AwaitLastOneBack(ctx); err != nil {
			return err
		}
	}
	if u.drains {
		current, err := kube.Get(ctx, u.job.Session.Client.CoreV1().Nodes(), u.Name)
		if err != nil {
			return err
		}
		u.cordoned = u.cordoned || !current.Spec.Unschedulable
	}
	u.journaled, u.drained = true, u.drained || u.drains
	if u.runsAheadOfConfig() {
		u.job.aheadOfConfig.Store(u.Name, true)
	}
	if err := u.job.record(ctx, u.Name, u.entry()); err != nil || !u.drains {
		return err
	}
	if err := u.setUnschedulable(ctx, true); err != nil {
		return err
	}
	err := drain.Drain(ctx, u.job.Session.Client, u.Name, u.job.options.Drain)
	if err == nil && u.turn != nil {
		u.turn.Drained()
	}
	return err
}

func (u *nodeUpgrade) releaseStep() operation.Step {
	step := u.step("drop it from the journal", func(ctx context.Context) error {
		err := u.release(ctx)
		if err == nil && u == u.upgrades[len(u.upgrades)-1] {
			u.result.Status = statusUpgraded
		}
		return err
	})
	if u.drains || u.cordoned {
		step.Description = "uncordon it, unless it was cordoned before"
	}
	return step
}

func (n *node) uncordon(ctx context.Context) error {
	if !n.cordoned {
		return nil
	}
	err := n.setUnschedulable(ctx, false)
	n.cordoned = err != nil
	return err
}

func (n *node) release(ctx context.Context) error {
	if err := n.uncordon(ctx); err != nil {
		return err
	}
	err := n.job.journal.Forget(ctx, n.Name)
	n.journaled, n.drained = err != nil, false
	return err
}

// suspend uncordons, and leaves the journal's entry, so that the next run takes the steps that remain.
func (n *node) suspend(ctx context.Context) error {
	if err := n.uncordon(ctx); err != nil {
		return err
	}
	return n.job.record(ctx, n.Name, n.entry())
}

// entry is what the next run must know of the node.
func (n *node) entry() journalEntry {
	_, ahead := n.job.aheadOfConfig.Load(n.Name)
	return journalEntry{
		Cordoned: n.cordoned, Drained: n.drained, NewConfig: ahead || n.job.journal.Left[n.Name].NewConfig,
	}
}

func (n *node) setUnschedulable(ctx context.Context, value bool) error {
	return kube.EditNode(ctx, n.job.Session.Client, n.Name, func(current *corev1.Node) {
		current.Spec.Unschedulable = value
	})
}
