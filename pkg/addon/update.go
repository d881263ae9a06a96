package addon

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Update takes one add-on from one set of kubeadm's defaults to another.
type Update struct {
	// Old is the default of the release that the add-on is at, and New that of the next, for the same configuration.
	Old, New Objects
	// Wanted is New with the configuration and patches that the user passed. What they change wins over an edit.
	Wanted Objects
	// NewRelease means that the Kubernetes version changes, and not only the configuration.
	NewRelease bool
	// StockTags are further image tags that kubeadm may have written, and so are no pins.
	StockTags []string
	// LostCorefile is an admin's that kubeadm may have overwritten.
	LostCorefile string
	// ProxyConfig, if set, replaces kube-proxy's KubeProxyConfiguration.
	ProxyConfig string
	// Restart replaces the pods even if their template has no other change.
	// RestartedAt marks that restart, and the one that follows a Corefile's return.
	Restart     bool
	RestartedAt string
}

// Change is what becomes of one object.
type Change struct {
	// Before and After are the object around the change. Before is nil for a new one.
	// After keeps its resourceVersion, so that writing it is a compare-and-swap.
	Before, After Object
	// Kept lists the fields in which After differs from kubeadm's default.
	Kept []string
}

// Writes reports whether the object changes.
func (c Change) Writes() bool { return !same(c.Before, c.After) }

// Outcome is what becomes of an add-on.
type Outcome struct {
	// Changes has the workload last, so that new pods find their configuration and their rights.
	Changes []Change
	// Image is the workload's afterwards, and DefaultImage is kubeadm's.
	Image, DefaultImage string
	// Pinned means that the image stays at the admin's version.
	Pinned bool
}

// Objects is the add-on afterwards.
func (o Outcome) Objects() Objects {
	var objects Objects
	for _, change := range o.Changes {
		objects = append(objects, change.After)
	}
	return objects
}

// LeavesPodsStale reports a ConfigMap that changes under pods which stay, and which may read it only as they start.
func (o Outcome) LeavesPodsStale() bool {
	return slices.ContainsFunc(o.Changes, func(c Change) bool {
		return c.After.Kind() == "ConfigMap" && !same(below(c.Before, "data"), below(c.After, "data"))
	}) && !o.Workload().ReplacesPods()
}

func (u Update) markRestart(workload Object) error {
	return unstructured.SetNestedField(workload, u.RestartedAt, "spec", "template", "metadata", "annotations",
		restartedAt)
}

// Apply merges the update into an add-on's live objects. It is safe to repeat on its own result, or on a part of it.
func (u Update) Apply(live Objects) (Outcome, error) {
	index := slices.IndexFunc(u.Wanted, Object.isWorkload)
	if index < 0 {
		return Outcome{}, nil
	}
	wanted := u.Wanted[index]
	current := live.Find(wanted.ID())
	if current == nil || current.manager() != "" {
		return Outcome{}, nil
	}
	workload := u.merge(current, wanted)
	outcome := Outcome{DefaultImage: wanted.Image()}
	outcome.Image, outcome.Pinned = u.image(current.Image(), wanted.ID())
	workload.container()["image"] = outcome.Image
	keepPortsWorking(current, workload)
	if u.Restart {
		if err := u.markRestart(workload); err != nil {
			return Outcome{}, err
		}
	}

	for _, object := range slices.Delete(slices.Clone(u.Wanted), index, index+1) {
		before := live.Find(object.ID())
		switch {
		case before == nil && u.Old.Find(object.ID()) == nil:
			outcome.Changes = append(outcome.Changes, Change{After: object})
		case before == nil || before.manager() != "":
			// The admin has deleted it, or given it to another tool.
		default:
			after := u.merge(before, object)
			if err := u.mergeData(before, after, object, current, workload); err != nil {
				return Outcome{}, err
			}
			outcome.Changes = append(outcome.Changes, Change{Before: before, After: after, Kept: edits(object, after)})
		}
	}
	outcome.Changes = append(outcome.Changes, Change{Before: current, After: workload, Kept: edits(wanted, workload)})
	return outcome, nil
}

func (u Update) merge(live, wanted Object) Object {
	old, next := u.Old.Find(wanted.ID()), u.New.Find(wanted.ID())
	return Object(merger{requested: true}.fields(next, merger{}.fields(old, live, next), wanted)).clone()
}
