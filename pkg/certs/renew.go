package certs

import (
	"context"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/survey"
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
	asked   RenewOptions
	journal operation.Entries[journalEntry]
	// entry is what the journal holds, or will. resumed means that an earlier run wrote it.
	entry   journalEntry
	resumed bool
	// renewals are the nodes to restart, in order.
	renewals []*nodeRenewal
	// issuer signs the workstation's certificate.
	issuer *node
}

// Renew checks the cluster and plans the renewal.
func Renew(ctx context.Context, session *operation.Session, options RenewOptions) (*operation.Proposal, error) {
	j, err := newJob(ctx, session, options.Options)
	if err != nil {
		return nil, err
	}
	r := &renewRun{job: j, asked: options}
	phases := []survey.Phase{
		r.chooseNodes, r.readJournal, r.surveyControlPlane, r.chooseRenewals, r.chooseIssuer, r.inspectEtcd, r.rehearse,
	}
	if options.KubeconfigOnly {
		phases = []survey.Phase{r.chooseNodes, r.surveyOneNode, r.chooseIssuer}
	} else if !options.ReadOnly {
		r.OnClose(r.clearWorkDirs)
	}
	return r.Propose(ctx, survey.Verb{
		Phases: phases, Plan: r.plan,
		Describe: func(proposal *operation.Proposal) {
			proposal.Details, proposal.Summary, proposal.Conclusion = &r.result, r.summary(), r.conclusion
			proposal.Change = r.headline()
		},
		Again: func(ctx context.Context) (*operation.Proposal, error) { return Renew(ctx, session, options) },
	})
}

func (r *renewRun) controlPlaneNodes() []*node {
	return filter.Where(r.nodes, (*node).RunsAPIServer)
}

// surveyControlPlane inspects every control-plane node, chosen or not, since the others serve while one restarts.
func (r *renewRun) surveyControlPlane(ctx context.Context) error {
	return r.inspect(ctx, r.controlPlaneNodes(), func(ctx context.Context, n *node) error {
		unsettled, findings, err := r.Leftovers.Find(ctx, r.Target(n.Node), verb)
		r.Report(findings)
		if unsettled || err != nil {
			return err
		}
		return r.read(ctx, n)
	})
}

func (r *renewRun) chooseRenewals(ctx context.Context) error {
	for _, n := range filter.Where(r.chosenNodes(), func(n *node) bool {
		return !n.RunsAPIServer() && slices.Contains(r.options.Nodes, n.Name)
	}) {
		r.Report(check.NodeUnknown.Block(n.Name,
			"it is not a control-plane node, and a kubelet rotates its own certificate", "leave it out of --nodes"))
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
				r.Report(check.InterruptedOperation.Warn(n.Name, "an earlier renewal has not finished with this node",
					"run the renewal again with this node included"))
			}
		case len(n.renewal.Renew) == 0 && len(n.renewal.Outlast) > 0 && len(notInUse(n.result, r.now)) == 0:
			n.result.Status = statusSkipped
			r.Report(n.renewal.Notice(n.Name))
		default:
			n.result.Status = statusPlanned
			identity, err := r.identify(ctx, n)
			if err != nil {
				return err
			}
			r.renewals = append(r.renewals, r.newNodeRenewal(n, identity))
			r.Report(r.obstacles(n), n.renewal.Notice(n.Name))
		}
	}
	if !r.Blocked() && !slices.ContainsFunc(r.controlPlaneNodes(), func(n *node) bool { return n.chosen }) {
		r.Report(check.NodeUnknown.Block("", "no control-plane node is chosen",
			"compare --selector with `kubectl get nodes --show-labels`"))
	}
	return nil
}

// identify returns the node's name, endpoint and CRI socket, which kubeadm would otherwise guess, and may fail to.
func (r *renewRun) identify(ctx context.Context, n *node) (kubeadm.NodeIdentity, error) {
	settings, err := cluster.ReadKubeletSettings(ctx, r.Session.Client, n.Name)
	if err != nil {
		return kubeadm.NodeIdentity{}, err
	}
	endpoint, found := n.AsRun().APIEndpoint()
	if !found {
		r.Report(check.EndpointAnnotation.Block(n.Name,
			kubeadm.ManifestPath(kubeadm.APIServer)+" does not say at which address it serves",
			"give it an --advertise-address"))
	}
	r.Report(check.OtherStaticPodPath(n.Name, settings))
	return kubeadm.NodeIdentity{Name: n.Name, Endpoint: endpoint, CRISocket: settings.ContainerRuntimeEndpoint}, nil
}

// inspectEtcd connects to etcd, and reports what forbids a restart.
// It also puts the leader last, so that leadership moves once.
func (r *renewRun) inspectEtcd(ctx context.Context) error {
	if len(r.renewals) == 0 {
		return nil
	}
	var peers controlplane.Peers
	for _, n := range r.controlPlaneNodes() {
		peers = append(peers, n.Node)
	}
	err := r.Note(r.ControlPlane.ConnectForRestart(ctx, r.State.Config, peers))
	r.renewals = change.LeaderLast(r.renewals, func(nr *nodeRenewal) *change.Change { return nr.change })
	return err
}
