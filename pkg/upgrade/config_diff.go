package upgrade

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/addon"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/redact"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
	"github.com/cpjoin/cpjoin/pkg/survey"
)

// Change is a unified diff, without secrets, of one object or of one file on nodes that change alike.
type Change struct {
	// Nodes is empty for an object of the cluster, which Path then names. The diff is that of the first.
	Nodes []string `json:"nodes,omitempty"`
	Path  string   `json:"path"`
	Diff  string   `json:"diff"`
}

// ConfigDiffs is the details of `config diff` in -o json|yaml.
type ConfigDiffs struct {
	Changes []Change `json:"changes"`
}

// DiffConfig shows what a change of the configuration would do. With nothing to apply, that is how the nodes have
// drifted from the stored one. The proposal has no plan.
func DiffConfig(
	ctx context.Context, session *operation.Session, options Options,
) (*operation.Proposal, *ConfigDiffs, error) {
	options.DiscardEdits = !options.KeepEdits && !options.onlyWhatIsAsked()
	j, err := newJob(ctx, session, options)
	if err != nil {
		return nil, nil, err
	}
	j.onlyLooks = true
	proposal, err := j.Propose(ctx, survey.Verb{
		Phases:   []survey.Phase{j.observe, j.inspect, j.screen, j.chooseVersionSteps, j.stage},
		Reviews:  []survey.Phase{j.design, j.planAddOns},
		Describe: func(*operation.Proposal) {},
	})
	if err != nil {
		return nil, nil, err
	}
	diffs := &ConfigDiffs{Changes: j.changes()}
	// What would stop the change does not stop a look at it.
	if j.designed() && len(j.versionSteps) > 0 {
		proposal.Findings = proposal.Findings.AsWarnings()
	}
	proposal.Details, proposal.Differs = diffs, len(diffs.Changes) > 0
	return proposal, diffs, nil
}

// changes lists all that the run changes: the cluster's objects, and then the nodes' files.
func (j *job) changes() []Change {
	changes := []Change{}
	if len(j.versionSteps) == 0 {
		return changes
	}
	object := func(id, before, after string) {
		if before != after {
			changes = append(changes, Change{Path: id, Diff: hunks(before, after)})
		}
	}
	if v := j.lastStep(); j.changesConfig(v) && j.updatesCluster(v) {
		object("kube-system/configmap/"+kubeadm.ConfigMapName, j.stored.Cluster, v.config.Text)
	}
	if j.storesKubeletConfig() {
		object("kube-system/configmap/"+kubeletConfigMap, j.stored.Kubelet, j.next.Kubelet)
	}
	for _, change := range filter.Where(j.addOnChanges(), addon.Change.Writes) {
		object(change.After.ID(), change.Before.YAML(), change.After.YAML())
	}
	alike := map[string]int{}
	for _, n := range filter.Where(j.nodes, func(n *node) bool { return n.designed }) {
		for _, own := range n.changes() {
			key := own.Path + "\n" + operation.ChangedLines(own.Diff)
			if _, known := alike[key]; !known {
				alike[key], changes = len(changes), append(changes, own)
			}
			changes[alike[key]].Nodes = append(changes[alike[key]].Nodes, n.Name)
		}
	}
	for i, change := range changes {
		name := strings.TrimPrefix(operation.SomeOf(change.Nodes)+":"+change.Path, ":")
		changes[i].Diff = fmt.Sprintf("--- %s\n+++ %[1]s\n%s", name, change.Diff)
	}
	return changes
}

// changes shows the content only of the files that kubeadm renders, and of patches. Any other may hold keys.
func (n *node) changes() (changes []Change) {
	for _, r := range n.reissues {
		changes = append(changes, Change{Path: r.Path(r.Config), Diff: "+names: " + strings.Join(r.gains, ", ") + "\n"})
	}
	reissued := n.reissuedFiles()
	for _, name := range slices.Sorted(maps.Keys(n.final)) {
		before, after := n.Files[name], n.final[name]
		same := n.Files.Has(name) && bytes.Equal(before.Data, after.Data)
		var diff string
		switch {
		case same && slices.Contains(n.placed, name) && before.Mode.Perm() != privateMode:
			diff = fmt.Sprintf("-mode %04o\n+mode 0600\n", uint32(before.Mode.Perm()))
		case same, slices.ContainsFunc(reissued, func(file host.File) bool { return file.Path == name }),
			staticpod.Within(name, staticpod.StateDir) && !staticpod.Within(name, staticpod.PatchesDir):
			continue
		case !n.Files.Has(name) && slices.Contains(n.placed, name):
			diff = "(a new file, whose content is not shown)\n"
		case slices.Contains(n.placed, name) || name == kubeadm.KubeletKubeconfig:
			diff = "(its content changes, and is not shown)\n"
		default:
			diff = hunks(string(before.Data), string(after.Data))
		}
		changes = append(changes, Change{Path: name, Diff: diff})
	}
	return changes
}

// hunks is a diff without its two lines of names.
func hunks(before, after string) string {
	if lines := strings.SplitAfterN(redact.Diff("", before, after), "\n", 3); len(lines) == 3 {
		return lines[2]
	}
	return "(only hidden values differ)\n"
}

func (j *job) changesSummary() (sections []operation.Section) {
	for _, change := range j.result.Changes {
		// The second line repeats the first.
		lines := strings.Split(strings.TrimSuffix(change.Diff, "\n"), "\n")
		sections = append(sections, operation.DiffSection(strings.TrimPrefix(lines[0], "--- "), lines[2:]))
	}
	return sections
}
