// Package certs shows when a control plane's certificates expire, and renews them one node at a time.
package certs

import (
	"context"
	"time"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/survey"
)

// verb names the journal's entry, the guard and the work directory.
const verb = "certs"

// Options is what both commands are asked.
type Options struct {
	// With an empty Selection, the control-plane nodes are chosen.
	cluster.Selection
	Workstation Workstation
}

// job is what a check and a renewal have in common.
type job struct {
	*survey.Survey
	options Options
	now     time.Time
	// nodes holds the control-plane nodes and those that may be chosen, by name.
	nodes  []*node
	result Result
}

func newJob(ctx context.Context, session *operation.Session, options Options) (*job, error) {
	observed, err := survey.Begin(ctx, session, options.Nodes...)
	j := &job{Survey: observed, options: options, now: time.Now(), result: Result{Nodes: []*NodeResult{}}}
	if own := options.Workstation.certificate; own != nil {
		j.result.Workstation = &ClientResult{Subject: own.Subject.String(), NotAfter: own.NotAfter}
	}
	return j, err
}

func (j *job) chooseNodes(ctx context.Context) error {
	if j.options.Selector != nil {
		if err := j.State.AddWorkers(ctx, j.Session.Client); err != nil {
			return err
		}
	}
	for _, observed := range j.State.Sorted() {
		result := NodeResult{Name: observed.Name, Certificates: []Certificate{}, Served: []Served{}}
		j.nodes = append(j.nodes, &node{Node: observed, chosen: j.options.Has(observed), result: result})
	}
	j.Report(check.UnknownNodes(j.State, j.options.Nodes))
	if !j.Blocked() && len(j.chosenNodes()) == 0 {
		j.Report(check.NodeUnknown.Block("", "no node is chosen",
			"compare --selector with `kubectl get nodes --show-labels`"))
	}
	return nil
}

func (j *job) chosenNodes() []*node {
	return filter.Where(j.nodes, func(n *node) bool { return n.chosen })
}
