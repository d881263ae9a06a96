// Package migrate brings a live cluster's kubeadm configuration up to date: the kubeadm-config ConfigMap,
// where each node keeps its CRI socket, and the endpoint annotations of the static pods.
package migrate

import (
	"context"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// verb names this command's entries in the journal.
const verb = "migrate-config"

// Options is what the user asked for.
type Options struct {
	// Nodes or Selector, if set, limits the nodes that are entered and changed.
	Nodes    []string
	Selector labels.Selector
	// Parallel is how many workers change at once.
	Parallel int
	// SnapshotPath is where etcd's snapshot goes on the workstation, if etcd must restart. Empty means none is taken.
	SnapshotPath string
}

// record is a node's entry in the journal. It says only that a guard may be armed there; the guard holds the rest.
type record struct{}

// job is one run.
type job struct {
	session *operation.Session
	state   *cluster.State
	options Options
	// nodes are the chosen ones, sorted by name.
	nodes  []*node
	config configChange
	// controlPlane is known only if a manifest needs repair.
	controlPlane change.ControlPlane
	leftovers    change.Leftovers
	findings     check.Findings
	result       Result
}

// Permissions lists what a migration needs beyond a session's.
func Permissions() []cluster.Permission {
	return []cluster.Permission{
		{Verbs: []string{"patch"}, Resource: "nodes"},
		{Verbs: []string{"update"}, Resource: "configmaps", Namespace: metav1.NamespaceSystem, Name: kubeadm.ConfigMapName},
	}
}

// Propose observes the cluster and the chosen nodes, and plans the migration.
// It changes nothing, except that it starts helper pods.
func Propose(ctx context.Context, session *operation.Session, options Options) (*operation.Proposal, error) {
	state, err := observe(ctx, session)
	if err != nil {
		return nil, err
	}
	if findings := check.Unsupported(state); len(findings) > 0 {
		return &operation.Proposal{Findings: findings}, nil
	}
	j := &job{session: session, state: state, options: options}
	if err := j.choose(); err != nil {
		return nil, err
	}
	if findings := session.Waivers.Apply(j.findings); findings.Blocking() > 0 {
		return &operation.Proposal{Findings: findings}, nil
	}
	if err := j.survey(ctx); err != nil {
		j.close()
		return nil, err
	}
	if j.leftovers.Any() {
		settling := &operation.Proposal{Details: &j.result}
		for _, n := range j.nodes {
			settling.Findings = append(settling.Findings, n.notes...)
		}
		settling.Findings = session.Waivers.Apply(settling.Findings)
		return j.leftovers.Propose(settling, func(ctx context.Context) (*operation.Proposal, error) { return Propose(ctx, session, options) }), nil
	}
	return j.proposal(), nil
}

// observe adds the workers to the cluster's state, since each has a say in the format of kubeadm-config.
func observe(ctx context.Context, session *operation.Session) (*cluster.State, error) {
	state, err := cluster.Observe(ctx, session.Client)
	if err != nil {
		return nil, err
	}
	all, err := cluster.AllNodes(ctx, session.Client)
	for i, item := range all {
		if state.Nodes[item.Name] == nil {
			state.Nodes[item.Name] = &cluster.Node{Node: &all[i]}
		}
	}
	return state, err
}

func (j *job) choose() error {
	records, err := operation.Unfinished[record](j.session.Journal, verb)
	if err != nil {
		return err
	}
	for _, name := range j.options.Nodes {
		if j.state.Nodes[name] == nil {
			j.report(check.NodeUnknown.Block(name, "there is no such node", "check the name with `kubectl get nodes`"))
		}
	}
	var names []string
	for _, name := range slices.Sorted(maps.Keys(j.state.Nodes)) {
		observed := j.state.Nodes[name]
		if len(j.options.Nodes) > 0 && !slices.Contains(j.options.Nodes, name) ||
			j.options.Selector != nil && !j.options.Selector.Matches(labels.Set(observed.Labels)) {
			continue
		}
		_, journaled := records[name]
		n := &node{job: j, Node: observed, journaled: journaled, outcome: &NodeResult{Name: name, Status: Unchanged}}
		names, j.nodes, j.result.Nodes = append(names, name), append(j.nodes, n), append(j.result.Nodes, n.outcome)
	}
	if len(names) == 0 && j.options.Selector != nil {
		return fmt.Errorf("no node matches the selector %q; `kubectl get nodes --show-labels` lists the labels", j.options.Selector)
	}
	j.report(j.session.Journal.Others(verb, names), check.ManagedElsewhere(j.state))
	return nil
}

func (j *job) report(findings ...check.Findings) {
	j.findings = append(j.findings, slices.Concat(findings...)...)
}

func (j *job) proposal() *operation.Proposal {
	proposal := &operation.Proposal{Details: &j.result, Conclusion: j.conclusion, Close: j.close, Plan: j.plan(), Summary: j.summary()}
	for _, n := range j.nodes {
		j.report(n.notes)
		// An obstacle on one node must not stop the others. If there is nothing else to do, it is why the run fails.
		for _, obstacle := range n.obstacles {
			if len(proposal.Plan) > 0 {
				obstacle.Severity = check.Warning
			}
			j.findings = append(j.findings, obstacle)
		}
	}
	proposal.Findings = j.session.Waivers.Apply(j.findings)
	return proposal
}

func (j *job) close() { j.controlPlane.Close() }
