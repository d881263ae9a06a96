// Package migrate brings a live cluster's kubeadm configuration up to date: the kubeadm-config ConfigMap,
// where each node keeps its CRI socket, and the endpoint annotations of the static pods.
package migrate

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/survey"
)

// verb names this command's entries in the journal.
const verb = "migrate-config"

// Options is what the user asked for.
type Options struct {
	// Selection limits the nodes that are entered and changed.
	cluster.Selection
	// Parallel is how many workers change at once.
	Parallel int
	// SnapshotPath is where etcd's snapshot goes on the workstation, if etcd must restart. Empty means none is taken.
	SnapshotPath string
}

// record is a node's entry in the journal. It says only that a guard may be armed there; the guard holds the rest.
type record struct{}

// job is one run. Its ControlPlane is connected only if a manifest needs repair.
type job struct {
	*survey.Survey
	options Options
	journal operation.Entries[record]
	// nodes are the chosen ones, sorted by name.
	nodes []*node
	// inspected means that the survey has got as far as the nodes.
	inspected bool
	config    configChange
	result    Result
}

// Permissions lists what a migration needs beyond a session's.
func Permissions() []cluster.Permission {
	return []cluster.Permission{
		{Verbs: []string{"patch"}, Resource: "nodes"},
		{
			Verbs: []string{"update"}, Resource: "configmaps", Namespace: metav1.NamespaceSystem,
			Name: kubeadm.ConfigMapName,
		},
	}
}

// Propose observes the cluster and the chosen nodes, and plans the migration.
// It changes nothing, except that it starts helper pods.
func Propose(ctx context.Context, session *operation.Session, options Options) (*operation.Proposal, error) {
	observed, err := survey.Begin(ctx, session)
	if err != nil {
		return nil, err
	}
	j := &job{Survey: observed, options: options}
	return j.Propose(ctx, survey.Verb{
		Phases: []survey.Phase{j.choose}, Reviews: []survey.Phase{j.inspect, j.designConfig, j.rehearse},
		Plan: j.plan, Describe: j.describe,
		Again: func(ctx context.Context) (*operation.Proposal, error) { return Propose(ctx, session, options) },
	})
}

// choose reads the journal, and picks the nodes to migrate.
// It observes every worker, chosen or not, since each has a say in the format of kubeadm-config.
func (j *job) choose(ctx context.Context) (err error) {
	j.journal, err = operation.EntriesOf[record](j.Session.Journal, verb)
	if err == nil {
		err = j.State.AddWorkers(ctx, j.Session.Client)
	}
	if err != nil {
		return err
	}
	j.Report(check.UnknownNodes(j.State, j.options.Nodes))
	var names []string
	for _, observed := range j.State.Sorted() {
		if !j.options.Has(observed) {
			continue
		}
		name := observed.Name
		_, journaled := j.journal.Left[name]
		n := &node{job: j, Node: observed, journaled: journaled, outcome: &NodeResult{Name: name, Status: Unchanged}}
		names, j.nodes, j.result.Nodes = append(names, name), append(j.nodes, n), append(j.result.Nodes, n.outcome)
	}
	if len(names) == 0 && j.options.Selector != nil {
		return fmt.Errorf("no node matches the selector %q; `kubectl get nodes --show-labels` lists the labels",
			j.options.Selector)
	}
	j.Report(j.journal.Others(names...), check.ManagedElsewhere(j.State))
	return nil
}
