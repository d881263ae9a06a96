package certs

import (
	"context"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// RenewOptions is what a renewal is asked.
type RenewOptions struct {
	Options
	// Kubeconfig, if set, gets a new client certificate for the workstation's user.
	Kubeconfig *KubeconfigFile
	// KubeconfigOnly leaves the nodes' certificates alone.
	KubeconfigOnly bool
	SnapshotPath   string
	// ReadOnly means that the plan will not be run.
	ReadOnly bool
}

// renewRun is one run of `certs renew`.
type renewRun struct {
	*job
	asked RenewOptions
	// entry is what the journal holds, or will. resumed means that an earlier run wrote it.
	entry              journalEntry
	resumed, journaled bool
	// turns are the nodes to restart, in order.
	turns []*turn
	// issuer signs the workstation's certificate.
	issuer       *node
	controlPlane change.ControlPlane
	leftovers    change.Leftovers
}

// Renew checks the cluster and plans the renewal.
func Renew(ctx context.Context, session *operation.Session, options RenewOptions) (*operation.Proposal, error) {
	r := &renewRun{job: newJob(session, options.Options), asked: options}
	closeRun := func() { r.close(context.WithoutCancel(ctx)) }
	phases := []func(context.Context) error{r.observe, r.readJournal, r.surveyControlPlane, r.chooseTurns, r.chooseIssuer, r.inspectEtcd, r.rehearse}
	if options.KubeconfigOnly {
		phases = []func(context.Context) error{r.observe, r.surveyOneNode, r.chooseIssuer}
	}
	for _, phase := range phases {
		if r.blocked() || r.leftovers.Any() {
			break
		}
		if err := phase(ctx); err != nil {
			closeRun()
			return nil, err
		}
	}
	proposal := r.proposal()
	proposal.Summary, proposal.Conclusion, proposal.Close = r.summary(), r.conclusion, closeRun
	switch {
	case r.blocked():
	case r.leftovers.Any():
		r.leftovers.Propose(proposal, func(ctx context.Context) (*operation.Proposal, error) { return Renew(ctx, session, options) })
	default:
		proposal.Plan = r.plan()
	}
	return proposal, nil
}

func (r *renewRun) controlPlaneNodes() []*node {
	return where(r.nodes, func(n *node) bool { return n.controlPlane })
}

func (r *renewRun) target(n *node) change.Target {
	return change.Target{Session: r.session, Node: n.Node.Node, Host: n.host, Machine: n.machine}
}

// surveyControlPlane needs the nodes that are not chosen too: they stand in for the one that restarts.
func (r *renewRun) surveyControlPlane(ctx context.Context) error {
	return r.survey(ctx, r.controlPlaneNodes(), func(ctx context.Context, n *node) error {
		unsettled, findings, err := r.leftovers.Find(ctx, r.target(n), verb)
		r.report(findings)
		if unsettled || err != nil {
			return err
		}
		return r.read(ctx, n)
	})
}

func (r *renewRun) chooseTurns(ctx context.Context) error {
	for _, n := range where(r.chosenNodes(), func(n *node) bool { return !n.controlPlane && slices.Contains(r.options.Nodes, n.Name) }) {
		r.report(check.NodeUnknown.Block(n.Name, "it is not a control-plane node, and a kubelet rotates its own certificate", "leave it out of --nodes"))
	}
	for _, n := range r.controlPlaneNodes() {
		r.result.Nodes = append(r.result.Nodes, &n.result)
		_, begun := r.entry.Replacing[n.Name]
		switch {
		case r.entry.finished(n):
			n.result.Status = statusAlreadyRenewed
		case !n.chosen:
			n.result.Status = statusSkipped
			if begun {
				r.report(check.InterruptedOperation.Warn(n.Name, "an earlier renewal has not finished with this node", "run the renewal again with this node included"))
			}
		case len(n.renewal.Renew) == 0 && len(n.renewal.Outlast) > 0 && len(notInUse(n.result, r.now)) == 0:
			n.result.Status = statusSkipped
			r.report(n.renewal.Notice(n.Name))
		default:
			n.result.Status = statusPlanned
			identity, err := r.identify(ctx, n)
			if err != nil {
				return err
			}
			r.turns = append(r.turns, r.newTurn(n, identity))
			r.report(r.obstacles(n), n.renewal.Notice(n.Name))
		}
	}
	if !r.blocked() && !slices.ContainsFunc(r.controlPlaneNodes(), func(n *node) bool { return n.chosen }) {
		r.report(check.NodeUnknown.Block("", "no control-plane node is chosen", "compare --selector with `kubectl get nodes --show-labels`"))
	}
	return nil
}

// identify gives what kubeadm would otherwise guess, and may fail to.
func (r *renewRun) identify(ctx context.Context, n *node) (kubeadm.NodeIdentity, error) {
	settings, err := cluster.ReadKubeletSettings(ctx, r.session.Client, n.Name)
	if err != nil {
		return kubeadm.NodeIdentity{}, err
	}
	endpoint, found := n.peer().AsRun().APIEndpoint()
	if !found {
		r.report(check.EndpointAnnotation.Block(n.Name, kubeadm.ManifestPath(kubeadm.APIServer)+" does not say at which address it serves", "give it an --advertise-address"))
	}
	r.report(check.OtherStaticPodPath(n.Name, settings))
	return kubeadm.NodeIdentity{Name: n.Name, Endpoint: endpoint, CRISocket: settings.ContainerRuntimeEndpoint}, nil
}

// inspectEtcd also puts the leader last, so that leadership moves once.
func (r *renewRun) inspectEtcd(ctx context.Context) error {
	if len(r.turns) == 0 {
		return nil
	}
	r.controlPlane.Config = r.state.Config
	for _, n := range r.controlPlaneNodes() {
		r.controlPlane.Peers = append(r.controlPlane.Peers, n.peer())
	}
	err := r.reportOf(r.controlPlane.Connect(ctx))
	r.turns = change.LeaderLast(r.turns, func(t *turn) *change.Change { return t.change })
	return err
}
