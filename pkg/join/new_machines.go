package join

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

// JoinSettings says how machines that are not in the cluster yet are let in.
type JoinSettings struct {
	// CRISocket is left to kubeadm if empty.
	CRISocket string
	// Lifetime is that of a token which nobody deletes.
	Lifetime time.Duration
	// Show gives the user the line to run on a machine. It holds a token.
	Show func(node, line string)
}

// NewMachinePermissions lists what ProposeNew needs beyond Permissions.
func NewMachinePermissions() []cluster.Permission {
	return []cluster.Permission{
		{Verbs: []string{"create", "list", "delete"}, Resource: "secrets", Namespace: metav1.NamespaceSystem},
	}
}

// newMachines is the part of a run in which machines join as workers.
type newMachines struct {
	JoinSettings
	session *operation.Session
	options Options
	state   *cluster.State
	// joined are the machines that registered during this run.
	joined []string
}

// ProposeNew plans that the machines join as workers. Their promotion is proposed next, once they can be inspected.
func ProposeNew(
	ctx context.Context, session *operation.Session, options Options, settings JoinSettings,
) (*operation.Proposal, error) {
	state, err := cluster.Observe(ctx, session.Client, options.Nodes...)
	if err != nil {
		return nil, err
	}
	if findings := check.Unsupported(state); len(findings) > 0 {
		return &operation.Proposal{Findings: findings}, nil
	}
	a := &newMachines{JoinSettings: settings, session: session, options: options, state: state}
	absent := slices.DeleteFunc(slices.Clone(options.Nodes), func(name string) bool {
		return state.Nodes[name] != nil && state.Nodes[name].Ready()
	})
	left, err := a.tokens(ctx)
	if err != nil {
		return nil, err
	}
	if len(absent) == 0 && len(left) == 0 {
		return Propose(ctx, session, options)
	}
	journal, err := operation.EntriesOf[record](session.Journal, verb)
	if err != nil {
		return nil, err
	}
	result := &Result{}
	for _, name := range options.Nodes {
		result.Nodes = append(result.Nodes, &NodeResult{Name: name, Status: Planned})
	}
	proposal := &operation.Proposal{
		Findings: session.Waivers.Apply(a.check(journal, absent)), Details: result, Conclusion: a.conclusion,
		Next: a.promote,
	}
	if proposal.Findings.Blocking() == 0 {
		proposal.Plan, proposal.Change = a.plan(absent), "let "+operation.And(absent)+" join as a worker first"
		for _, name := range absent {
			proposal.Summary = append(proposal.Summary, operation.Section{
				Title: "Let " + name + " join", Lines: []string{
					"it needs a container runtime, and kubeadm and the kubelet at " + state.Config.KubernetesVersion,
					"once it is Ready, it is checked, and its promotion is planned",
				},
			})
		}
	}
	return proposal, nil
}

// check finds now what would stop the promotion whatever the machine is like.
func (a *newMachines) check(journal operation.Entries[record], absent []string) check.Findings {
	state := a.state
	findings := slices.Concat(journal.Others(a.options.Nodes...), check.LayoutManagedElsewhere(state),
		check.UnfinishedUpgrade(state),
		check.RootlessGateOn(state.Config), check.EndpointProblems(state), check.NodeSpecificArgs(state.Config))
	for _, node := range state.ControlPlane() {
		if !node.Ready() {
			findings = append(findings, check.NodeNotReady.Block(node.Name, "it is in the control plane, but not Ready",
				fmt.Sprintf(
					"bring it back or, if it is gone for good, run `kubectl cpjoin remove %s --delete-node` first",
					node.Name))...)
		}
		if key, set := node.Flags(kubeadm.ControllerManager).Get("cluster-signing-key-file"); set && key == "" &&
			len(absent) > 0 {
			findings = append(findings, check.ExternalCA.Block("",
				"the cluster's CA is external, so a token cannot get a kubelet its certificate",
				"join the machine as a worker with a kubelet.conf from your CA, and then leave out --new")...)
		}
	}
	return findings
}

func (a *newMachines) plan(absent []string) operation.Plan {
	var steps []operation.Step
	for _, name := range absent {
		steps = append(steps, operation.Step{
			Node: name, Description: "make a bootstrap token, and print the line that joins with it",
			Do: func(ctx context.Context) error { return a.createToken(ctx, name) }, Undo: a.deleteTokens,
			Pending: func() bool { return true },
		})
	}
	for _, name := range absent {
		steps = append(steps, operation.Step{
			Node:        name,
			Description: "wait until it has joined and is Ready",
			// The machine is the admin's to reset.
			Commit: true,
			Do:     func(ctx context.Context) error { return a.awaitNewNode(ctx, name) },
		})
	}
	return operation.Plan{
		operation.InOrder(append(steps, operation.Step{
			Description: "delete the bootstrap tokens", Do: a.deleteTokens,
		})...),
	}
}

func (a *newMachines) awaitNewNode(ctx context.Context, name string) error {
	err := retry.Until(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		node, err := a.session.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			return fmt.Errorf(
				"no Node %s has registered; run this again for a new line, with a longer --timeout if need be", name)
		case err == nil && !cluster.NodeOf(node).Ready():
			return fmt.Errorf("its Node is not Ready; see why with `kubectl describe node %s`", name)
		}
		return err
	})
	if err == nil {
		a.joined = append(a.joined, name)
	}
	return err
}

func (a *newMachines) promote(ctx context.Context) (*operation.Proposal, error) {
	proposal, err := Propose(ctx, a.session, a.options)
	if err == nil && proposal.Conclusion != nil {
		promotion := proposal.Conclusion
		proposal.Conclusion = func() []string { return append(a.conclusion(), promotion()...) }
	}
	return proposal, err
}

func (a *newMachines) conclusion() []string {
	var lines []string
	for _, name := range a.joined {
		lines = append(lines, fmt.Sprintf("node/%s joined as a worker", name))
	}
	return lines
}
