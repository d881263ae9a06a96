// Package reboot drains and reboots nodes, the control plane one at a time and the workers in batches.
package reboot

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/drain"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/hook"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/survey"
)

// Options is what the user asked for.
type Options struct {
	// With an empty Selection, all nodes are chosen.
	cluster.Selection
	// IfRequired leaves out the nodes whose systems do not ask for a reboot.
	IfRequired bool
	// Script, if set, runs on each drained node before its reboot.
	Script *hook.Script
	Hooks  hook.Commands

	MaxUnavailable intstr.IntOrString
	Drain          drain.Options
	NoDrain        bool
	// Patience is how long a node may take to come back.
	Patience     time.Duration
	SnapshotPath string
	// ReadOnly means that the plan will not be run.
	ReadOnly bool
}

// Permissions lists what a reboot needs beyond a session's own.
func Permissions(options Options) []cluster.Permission {
	var needed []cluster.Permission
	if !options.NoDrain {
		needed = drain.Permissions()
	}
	if options.ReadOnly || options.NoDrain {
		return needed
	}
	return append(needed, cluster.Permission{Verbs: []string{"patch"}, Resource: "nodes"})
}

// job is one run.
type job struct {
	*survey.Survey
	options Options
	journal operation.Entries[journalEntry]
	// nodes holds every node of the cluster, by name.
	nodes   []*node
	budgets drain.Budgets
	result  Result

	// round is the cluster's entry in the journal. The mutex guards it, and orders its writes.
	round journalEntry
	mutex await.Mutex
}

// node is any node of the cluster.
type node struct {
	*cluster.Node
	job *job
	// chosen means that it is still to be rebooted, as far as is known.
	chosen bool
	boot   bootFacts
	// entry is what the journal has for it, if journaled.
	entry     journalEntry
	journaled bool
	// down means that it has been told to reboot, and has not been seen back and healthy.
	down   bool
	turn   *drain.Turn
	result NodeResult
}

// Propose checks the nodes and plans their reboots.
func Propose(ctx context.Context, session *operation.Session, options Options) (*operation.Proposal, error) {
	observed, err := survey.Begin(ctx, session)
	if err != nil {
		return nil, err
	}
	j := &job{
		Survey: observed, options: options, budgets: drain.Budgets{Client: session.Client},
		result: Result{Nodes: []*NodeResult{}},
	}
	return j.Propose(ctx, survey.Verb{
		Phases:  []survey.Phase{j.observe, j.awaitInterrupted, j.inspect},
		Reviews: []survey.Phase{j.inspectControlPlane, j.checkDrains},
		Plan:    j.plan, Describe: j.describe,
	})
}

func (j *job) chosenNodes() []*node {
	return filter.Where(j.nodes, func(n *node) bool { return n.chosen })
}

func (n *node) role() string {
	if n.RunsAPIServer() {
		return "control-plane"
	}
	return "worker"
}

// drains is false for a cluster's only node, whose pods have nowhere to go.
func (n *node) drains() bool { return !n.job.options.NoDrain && len(n.job.nodes) > 1 }
