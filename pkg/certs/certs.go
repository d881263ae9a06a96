// Package certs shows when a control plane's certificates expire, and renews them one node at a time.
package certs

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// verb names the journal's entry, the guard and the work directory.
const verb = "certs"

// Options is what both commands are asked.
type Options struct {
	// Nodes or Selector chooses the nodes. With neither, the control-plane nodes are chosen.
	Nodes       []string
	Selector    labels.Selector
	Workstation Workstation
}

// job is what a check and a renewal have in common.
type job struct {
	session *operation.Session
	options Options
	now     time.Time
	state   *cluster.State
	// nodes holds the control-plane nodes and the chosen ones, by name.
	nodes []*node

	mutex    sync.Mutex
	findings check.Findings
	result   Result
}

func newJob(session *operation.Session, options Options) *job {
	j := &job{session: session, options: options, now: time.Now(), result: Result{Nodes: []*NodeResult{}}}
	if own := options.Workstation.certificate; own != nil {
		j.result.Workstation = &ClientResult{Subject: own.Subject.String(), NotAfter: own.NotAfter}
	}
	return j
}

// observe reads what the API server can tell, and chooses the nodes.
func (j *job) observe(ctx context.Context) (err error) {
	j.state, err = cluster.Observe(ctx, j.session.Client, j.options.Nodes...)
	if err != nil {
		return err
	}
	j.report(check.Unsupported(j.state))
	if j.blocked() {
		return nil
	}
	if err := j.addSelectedNodes(ctx); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(j.state.Nodes)) {
		n := &node{Node: j.state.Nodes[name], result: NodeResult{Name: name, Certificates: []Certificate{}, Served: []Served{}}}
		n.controlPlane = len(n.Pods) > 0 || n.HasLabel(kubeadm.ControlPlaneRole)
		n.chosen = j.options.Selector == nil || j.options.Selector.Matches(labels.Set(n.Labels))
		if len(j.options.Nodes) > 0 {
			n.chosen = slices.Contains(j.options.Nodes, name)
		}
		j.nodes = append(j.nodes, n)
	}
	for _, name := range j.options.Nodes {
		if j.state.Nodes[name] == nil {
			j.report(check.NodeUnknown.Block(name, "there is no such node", "check the name with `kubectl get nodes`"))
		}
	}
	if !j.blocked() && len(j.chosenNodes()) == 0 {
		j.report(check.NodeUnknown.Block("", "no node is chosen", "compare --selector with `kubectl get nodes --show-labels`"))
	}
	return nil
}

func (j *job) addSelectedNodes(ctx context.Context) error {
	if j.options.Selector == nil {
		return nil
	}
	all, err := cluster.AllNodes(ctx, j.session.Client)
	for i, listed := range all {
		if j.state.Nodes[listed.Name] == nil && j.options.Selector.Matches(labels.Set(listed.Labels)) {
			j.state.Nodes[listed.Name] = &cluster.Node{Node: &all[i]}
		}
	}
	return err
}

func (j *job) chosenNodes() []*node { return where(j.nodes, func(n *node) bool { return n.chosen }) }

func (j *job) report(findings ...check.Findings) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.findings = append(j.findings, slices.Concat(findings...)...)
}

// reportOf reports a call's findings, and returns its error.
func (j *job) reportOf(findings check.Findings, err error) error {
	j.report(findings)
	return err
}

func (j *job) blocked() bool { return j.session.Waivers.Apply(j.findings).Blocking() > 0 }

func (j *job) proposal() *operation.Proposal {
	return &operation.Proposal{Findings: j.session.Waivers.Apply(j.findings), Details: &j.result}
}

func where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
