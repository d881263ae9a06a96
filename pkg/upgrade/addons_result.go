package upgrade

import (
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/addon"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// AddOnResult is an object of kube-proxy or CoreDNS that changes, or has edits.
type AddOnResult struct {
	Object  string `json:"object"`
	Changes bool   `json:"changes"`
	// Image is a workload's afterwards.
	Image string `json:"image,omitempty"`
	// Kept lists the fields that stay different from kubeadm's default.
	Kept []string `json:"kept,omitempty"`
}

// addOnChanges returns each add-on object's change, from before the first version step to after the last.
func (j *job) addOnChanges() []addon.Change {
	var all []addon.Change
	for _, v := range filter.Where(j.versionSteps, j.updatesAddOns) {
		for _, change := range j.addOns.plans[v].changes() {
			if i := slices.IndexFunc(all,
				func(c addon.Change) bool { return c.After.ID() == change.After.ID() }); i >= 0 {
				all[i].After, all[i].Kept = change.After, change.Kept
			} else {
				all = append(all, change)
			}
		}
	}
	return all
}

func (j *job) addOnResults() []AddOnResult {
	var results []AddOnResult
	for _, change := range j.addOnChanges() {
		if change.Writes() || len(change.Kept) > 0 {
			results = append(results, AddOnResult{
				Object: change.After.ID(), Changes: change.Writes(), Image: change.After.Image(), Kept: change.Kept,
			})
		}
	}
	return results
}

func (j *job) addOnSummary() []operation.Section {
	var lines []string
	for _, result := range j.addOnResults() {
		line := result.Object + " stays as it is"
		if result.Changes {
			line = result.Object + " changes"
		}
		if result.Changes && result.Image != "" {
			line += ", and runs " + result.Image
		}
		lines = append(lines, line)
		for _, field := range result.Kept {
			lines = append(lines, "  keeps your "+strings.TrimPrefix(field, "spec.template.spec."))
		}
	}
	if len(j.versionSteps) > 0 {
		if plan := j.addOns.plans[j.lastStep()]; plan != nil && len(plan.names) > 0 && !j.completes(j.lastStep()) {
			lines = append(lines, strings.Join(plan.names, " and ")+": no change until the last API server is upgraded")
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return []operation.Section{{Title: "Add-ons", Lines: lines}}
}

// addOnFacts is addOnSummary in a line.
func (j *job) addOnFacts() []operation.Fact {
	var updated []string
	for _, v := range filter.Where(j.versionSteps, j.updatesAddOns) {
		updated = append(updated, j.addOns.plans[v].names...)
	}
	kept := 0
	for _, result := range j.addOnResults() {
		kept += len(result.Kept)
	}
	line := "update " + operation.And(slices.Compact(slices.Sorted(slices.Values(updated))))
	switch {
	case len(updated) == 0:
		line = "no change"
	case kept > 0:
		line += ", keeping your edits"
	}
	return []operation.Fact{{Label: "Add-ons", Lines: []string{line}}}
}
