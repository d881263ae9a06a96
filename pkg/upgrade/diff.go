package upgrade

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/redact"
	"github.com/cpjoin/cpjoin/pkg/survey"
)

// Diffs is the details of a diff's -o json|yaml.
type Diffs struct {
	From   string        `json:"from,omitempty"`
	To     string        `json:"to,omitempty"`
	Diffs  []FileDiff    `json:"diffs"`
	AddOns []AddOnResult `json:"addOns,omitempty"`
}

// FileDiff is a unified diff of one file, without secrets.
// For an object of the cluster, Node is empty and Path names it.
type FileDiff struct {
	Node string `json:"node"`
	Path string `json:"path"`
	Diff string `json:"diff"`
}

// Diff compares the control-plane nodes' files and the cluster's objects with those that the upgrade would leave.
// The proposal has no plan.
func Diff(ctx context.Context, session *operation.Session, options Options) (*operation.Proposal, *Diffs, error) {
	options.ControlPlaneOnly, options.DiscardEdits = true, !options.KeepEdits
	j, err := newJob(ctx, session, options)
	if err != nil {
		return nil, nil, err
	}
	j.onlyLooks = true
	proposal, err := j.Propose(ctx, survey.Verb{
		Phases:   []survey.Phase{j.observe, j.inspect, j.chooseVersionSteps, j.stage},
		Reviews:  []survey.Phase{j.design, j.planAddOns},
		Describe: func(proposal *operation.Proposal) { proposal.Summary = j.addOnSummary() },
	})
	if err != nil {
		return nil, nil, err
	}
	diffs := &Diffs{From: j.result.From, To: j.result.To, Diffs: []FileDiff{}, AddOns: j.addOnResults()}
	for _, n := range filter.Where(j.nodes, func(n *node) bool { return n.designed }) {
		for _, path := range n.renderedPaths() {
			diffs.add(n.Name, path, string(n.Files[path].Data), string(n.final[path].Data))
		}
	}
	if len(j.versionSteps) > 0 && j.addOns.plans[j.lastStep()] != nil && j.updatesCluster(j.lastStep()) {
		diffs.add("", "kube-system/configmap/"+kubeadm.ConfigMapName, j.stored.Cluster, j.lastStep().config.Text)
	}
	for _, change := range j.addOnChanges() {
		diffs.add("", change.After.ID(), change.Before.YAML(), change.After.YAML())
	}
	// What would stop the upgrade does not stop a look at it.
	if j.designed() && len(j.versionSteps) > 0 {
		proposal.Findings = proposal.Findings.AsWarnings()
	}
	proposal.Details, proposal.Differs = diffs, len(diffs.Diffs) > 0
	return proposal, diffs, nil
}

func (d *Diffs) add(node, path, before, after string) {
	if before == after {
		return
	}
	name := strings.TrimPrefix(node+":"+path, ":")
	diff := cmp.Or(redact.Diff(name, before, after), "--- "+name+"\n+++ "+name+"\n(only hidden values differ)\n")
	d.Diffs = append(d.Diffs, FileDiff{Node: node, Path: path, Diff: diff})
}

// Texts returns the diffs for people. Unless each is wanted, nodes that change alike share that of the first.
func (d *Diffs) Texts(each bool) (texts []string) {
	var alike operation.Alike[FileDiff]
	for i, file := range d.Diffs {
		key := file.Path + "\n" + operation.ChangedLines(file.Diff)
		if each {
			key = strconv.Itoa(i)
		}
		alike.Add(file.Node, key, file)
	}
	for _, group := range alike.Groups {
		file := group.Value
		texts = append(texts,
			strings.Replace(file.Diff, " "+file.Node+":"+file.Path, " "+operation.SomeOf(group.Nodes)+":"+file.Path, 2))
	}
	return texts
}
