package certs

import (
	"context"
	"fmt"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/guard"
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

// renewal is one run of `certs renew`.
type renewal struct {
	*job
	asked RenewOptions
	// entry is what the journal holds, or will. resumed means that an earlier run wrote it.
	entry              journalEntry
	resumed, journaled bool
	// turns are the nodes to restart, in order.
	turns []*turn
	// issuer signs the workstation's certificate.
	issuer *node
	// etcd is nil if it is external.
	etcd       *etcd.Client
	etcdStatus etcd.Status
}

// Renew checks the cluster and plans the renewal.
func Renew(ctx context.Context, session *operation.Session, options RenewOptions) (*operation.Proposal, error) {
	r := &renewal{job: newJob(session, options.Options), asked: options}
	closeRun := func() { r.close(context.WithoutCancel(ctx)) }
	phases := []func(context.Context) error{r.observe, r.readJournal, r.surveyControlPlane, r.chooseTurns, r.chooseIssuer, r.inspectEtcd}
	if options.KubeconfigOnly {
		phases = []func(context.Context) error{r.observe, r.surveyOneNode, r.chooseIssuer}
	}
	for _, phase := range phases {
		if r.blocked() {
			break
		}
		if err := phase(ctx); err != nil {
			closeRun()
			return nil, err
		}
	}
	proposal := r.proposal()
	if proposal.Summary, proposal.Conclusion, proposal.Close = r.summary(), r.conclusion, closeRun; !r.blocked() {
		proposal.Plan = r.plan()
	}
	return proposal, nil
}

func (r *renewal) controlPlaneNodes() []*node {
	return where(r.nodes, func(n *node) bool { return n.controlPlane })
}

func (r *renewal) peers() controlplane.Peers {
	var peers controlplane.Peers
	for _, n := range r.controlPlaneNodes() {
		peers = append(peers, n.peer())
	}
	return peers
}

// surveyControlPlane needs the nodes that are not chosen too: they stand in for the one that restarts.
func (r *renewal) surveyControlPlane(ctx context.Context) error {
	return r.survey(ctx, r.controlPlaneNodes(), func(ctx context.Context, n *node) error {
		if err := r.settleGuards(ctx, n); err != nil {
			return err
		}
		return r.read(ctx, n)
	})
}

func (r *renewal) settleGuards(ctx context.Context, n *node) error {
	guards, err := guard.List(ctx, n.host)
	for name := range guards {
		switch {
		case name != verb:
			r.report(check.InterruptedOperation.Block(n.Name, fmt.Sprintf("another cpjoin command has left its change %q unsettled there", name), "run that command again first"))
		case r.asked.ReadOnly:
			r.report(check.InterruptedOperation.Warn(n.Name, "a renewal has a window open there, so its files may yet change", "let it end, or if it was interrupted, run it again"))
		default:
			err = r.session.Show(n.Name+": settle the window of an interrupted run", func() error {
				return controlplane.SettleWindow(ctx, guard.New(n.host, verb), windowLimit)
			})
		}
	}
	if err == nil && len(guards) == 0 && r.resumed && !r.asked.ReadOnly {
		// A node that put itself back has left a report.
		err = guard.New(n.host, verb).Restore(ctx)
	}
	return err
}

func (r *renewal) chooseTurns(ctx context.Context) error {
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
			if n.result.Status = statusSkipped; begun {
				r.report(check.InterruptedOperation.Warn(n.Name, "an earlier renewal has not finished with this node", "run the renewal again with this node included"))
			}
		default:
			n.result.Status = statusPlanned
			identity, err := r.identify(ctx, n)
			if err != nil {
				return err
			}
			r.turns = append(r.turns, &turn{renewal: r, node: n, identity: identity, old: n.certificatesOf(kindRenewable)})
			r.report(r.obstacles(n))
		}
	}
	if !r.blocked() && !slices.ContainsFunc(r.controlPlaneNodes(), func(n *node) bool { return n.chosen }) {
		r.report(check.NodeUnknown.Block("", "no control-plane node is chosen", "compare --selector with `kubectl get nodes --show-labels`"))
	}
	return nil
}

// identify gives what kubeadm would otherwise guess, and may fail to.
func (r *renewal) identify(ctx context.Context, n *node) (kubeadm.NodeIdentity, error) {
	settings, err := cluster.ReadKubeletSettings(ctx, r.session.Client, n.Name)
	if err != nil {
		return kubeadm.NodeIdentity{}, err
	}
	endpoint, found := n.peer().AsRun().APIEndpoint()
	if !found {
		r.report(check.EndpointAnnotation.Block(n.Name, kubeadm.ManifestPath(kubeadm.APIServer)+" does not say at which address it serves", "give it an --advertise-address"))
	}
	r.report(check.RunsStaticPods(n.Name, settings))
	return kubeadm.NodeIdentity{Name: n.Name, Endpoint: endpoint, CRISocket: settings.ContainerRuntimeEndpoint}, nil
}

// inspectEtcd also puts the leader last, so that leadership moves once.
func (r *renewal) inspectEtcd(ctx context.Context) error {
	config := r.state.Config
	if len(r.turns) == 0 {
		return nil
	}
	if config.StackedEtcd() {
		ca, cert, key := config.StackedEtcdClientFiles()
		credentials, err := r.turns[0].host.Read(ctx, 0, ca, cert, key)
		if err != nil {
			return err
		}
		if r.etcd, err = r.peers().ConnectEtcd(config, credentials); err == nil {
			r.etcdStatus, err = r.etcd.Status(ctx)
		}
		if err != nil {
			r.report(check.EtcdUnasked(config, err))
			return ctx.Err()
		}
		r.report(check.Etcd(r.etcdStatus, r.peers().AsRun(), nil), check.WindowQuorum(len(r.etcdStatus.Voters())))
	}
	r.report(check.WindowOutage(r.outageReason()))
	r.turns = slices.Concat(where(r.turns, func(t *turn) bool { return !t.leads() }), where(r.turns, (*turn).leads))
	return nil
}

func (r *renewal) outageReason() string {
	return check.OutageReason(r.state.Config, r.peers().Machines(), len(r.etcdStatus.Voters()))
}
