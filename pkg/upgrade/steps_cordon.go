package upgrade

import (
	"context"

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
	// KeepsVersions marks the entry of a run that only changes the configuration.
	KeepsVersions bool `json:"keepsVersions,omitempty"`
	// Encrypts means that a change of encryption at rest has begun, and that objects may remain to be rewritten.
	Encrypts bool `json:"encrypts,omitempty"`
	// Restarts names the add-ons whose pods must be replaced, although their ConfigMaps may have changed already.
	Restarts []string `json:"restarts,omitempty"`
}

func (j *job) record(ctx context.Context, node string, entry journalEntry) error {
	entry.KeepsVersions = j.options.KeepVersions
	entry.Encrypts = entry.Encrypts || node == operation.WholeCluster && j.encryption != nil && j.encryption.owed
	return j.journal.Record(ctx, node, entry)
}

// runsAheadOfConfig reports that the node gets a --config before the cluster stores it.
func (u *nodeUpgrade) runsAheadOfConfig() bool {
	return u.RunsAPIServer() && u.to == u.job.lastStep() && u.job.options.Config.documents.Cluster != "" &&
		!u.byKubeadm() && u.job.changesConfig(u.to) && !u.job.isCanary()
}

func (u *nodeUpgrade) claimStep() operation.Step {
	step := u.step("note it in the journal", u.claim)
	step.Bookkeeping = !u.drains
	if u.drains {
		step.Description = "cordon and drain it"
		step.Effect = operation.Effect{Drains: true, Irreversible: u.job.options.Drain.Losses()}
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
	if err := drain.SetCordoned(ctx, u.job.Session.Client, u.Name, true); err != nil {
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
			u.result.Status = u.job.doneStatus()
			if u.hasLaterPasses() {
				u.result.Status = statusUnfinished
			}
		}
		return err
	})
	if step.Bookkeeping = !u.drains && !u.cordoned; !step.Bookkeeping {
		step.Description = "uncordon it, unless it was cordoned before"
	}
	return step
}

func (n *node) uncordon(ctx context.Context) error {
	if !n.cordoned {
		return nil
	}
	err := drain.SetCordoned(ctx, n.job.Session.Client, n.Name, false)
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
