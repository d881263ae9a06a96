package upgrade

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/addon"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

// updatesAddOns reports whether a version step updates the add-ons.
// Under either strategy, it does so only if it leaves no API server behind.
func (j *job) updatesAddOns(v *versionStep) bool {
	plan := j.addOns.plans[v]
	if plan == nil || len(plan.names) == 0 || !j.completes(v) || !j.updatesCluster(v) {
		return false
	}
	_, resumed := j.journal.Left[operation.WholeCluster]
	return !j.options.KeepVersions || resumed || slices.ContainsFunc(plan.changes(), addon.Change.Writes)
}

func (j *job) addOnSteps(v *versionStep) []operation.Step {
	if !j.updatesAddOns(v) {
		return nil
	}
	plan := j.addOns.plans[v]
	description := "back up and update " + strings.Join(plan.names, " and ") + ", keeping your edits"
	return []operation.Step{{Node: plan.node.Name, Description: description, Commit: true,
		Stays: func() bool {
			return plan.rollouts == nil || slices.ContainsFunc(plan.rollouts, func(r *rollout) bool {
				return !r.reverted
			})
		},
		Do: func(ctx context.Context) error {
			return retry.For(ctx, addOnsAPITimeout, func(ctx context.Context) error { return j.writeAddOns(ctx, v) })
		},
	}}
}

// addOnVerifySteps returns the step that waits for the add-ons' new pods.
// It is apart from addOnSteps, so that the pods start while kubeadm runs.
func (j *job) addOnVerifySteps(v *versionStep) []operation.Step {
	if !j.updatesAddOns(v) {
		return nil
	}
	return []operation.Step{{
		Description: "see that new pods of " + strings.Join(j.addOns.plans[v].names, " and ") + " come up",
		Do:          func(ctx context.Context) error { return j.verifyAddOns(ctx, v) },
	}}
}

// writeAddOns backs up the add-ons, and writes their changes. It merges anew, so that an edit made since the plan is
// kept too. Each object goes from its old content to its final one in one write.
func (j *job) writeAddOns(ctx context.Context, v *versionStep) error {
	plan := *j.addOns.plans[v]
	api := plan.node.adminAPI(v)
	live, err := api.read(ctx, plan.wanted())
	if err != nil {
		return err
	}
	plan.outcomes, err = plan.apply(live)
	if err != nil {
		return retry.Permanent(err)
	}
	// A second try finds part of it written already.
	if plan.rollouts == nil {
		j.addOns.plans[v].rollouts, err = j.beginRollouts(ctx, plan)
		if err != nil {
			return retry.Permanent(err)
		}
	}
	changes := filter.Where(plan.changes(), addon.Change.Writes)
	if err := j.backUpAddOns(ctx, changes); err != nil {
		return retry.Permanent(err)
	}
	for _, change := range changes {
		if err := api.write(ctx, change, false); err != nil {
			return fmt.Errorf("writing %s: %w", change.After.ID(), err)
		}
	}
	return nil
}

// backUpAddOns saves the objects in a ConfigMap, as they are before the changes.
// It skips what this run has saved already, when a conflict has made it start over.
func (j *job) backUpAddOns(ctx context.Context, changes []addon.Change) error {
	data := map[string]string{}
	for _, change := range changes {
		if text := change.Before.YAML(); text != "" && !slices.Contains(j.savedAddOns, text) {
			data[strings.NewReplacer("/", ".", ":", "-").Replace(change.Before.ID())+".yaml"] = text
		}
	}
	if len(data) == 0 {
		return nil
	}
	backup := cluster.AddOnsBackup(data)
	if err := cluster.SaveBackup(ctx, j.Session.Client, backup); err != nil {
		return err
	}
	for _, text := range data {
		j.savedAddOns = append(j.savedAddOns, text)
	}
	j.result.AddOnBackups = append(j.result.AddOnBackups, backup.Name)
	return nil
}
