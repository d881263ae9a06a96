package certs

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/renewal"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

const workDir = homeDir + "/" + verb

// nodeRenewal is one node's renewal.
type nodeRenewal struct {
	*node
	run      *renewRun
	identity kubeadm.NodeIdentity
	change   *change.Change
	// needsBinding means that its API server loses its rights on kubelets without kubeadm's ClusterRoleBinding.
	needsBinding bool
}

var statusOf = map[change.State]string{
	change.Untouched: statusPlanned, change.Unfinished: statusUnfinished, change.Kept: statusRenewed,
	change.RolledBack: statusRolledBack,
}

func (r *renewRun) newNodeRenewal(n *node, identity kubeadm.NodeIdentity) *nodeRenewal {
	nr, components := &nodeRenewal{node: n, run: r, identity: identity}, r.State.Config.Components()
	nr.change = &change.Change{
		Target: r.Target(n.Node), Guard: guard.New(n.Host, verb), Staged: n.renewal.Sources(workDir),
		Expect:  map[string][]byte{},
		Kubelet: &change.Kubelet{},
		Pods: &change.Pods{
			Before: n.Manifests, After: n.Manifests, Restart: components, Endpoint: identity.Endpoint,
			ControlPlane: &r.ControlPlane,
			Readers:      staticpod.Readers(n.Files, n.Links, components, n.renewal.Paths()),
		},
		Effect: nr.usesNewCertificates,
		OnState: func(_ context.Context, state change.State) error {
			n.result.Status, n.result.OutageSeconds = statusOf[state], nr.change.Outage().Seconds()
			return nil
		},
	}
	for _, credential := range n.renewal.Renew {
		nr.change.Expect[credential.Path] = n.Files[credential.Path].Data
	}
	for _, component := range components {
		nr.change.Expect[kubeadm.ManifestPath(component)] = n.Files[kubeadm.ManifestPath(component)].Data
	}
	return nr
}

// rehearse shows that each node would come back from its restart.
func (r *renewRun) rehearse(ctx context.Context) error {
	if len(r.renewals) == 0 {
		return nil
	}
	return r.Session.Show(ctx, "rehearse the restarts", func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		for _, nr := range r.renewals {
			group.Go(func() error { return r.Note(nr.change.Check(ctx)) })
			group.Go(func() (err error) {
				nr.needsBinding, err = nr.renewal.NeedsKubeletBinding(ctx, nr.Host, nr.kubeadm)
				if !nr.needsBinding {
					return err
				}
				return r.Note(renewal.CheckRightToBind(ctx, r.Session))
			})
		}
		return group.Wait()
	})
}

func (r *renewRun) needsBinding() bool {
	return slices.ContainsFunc(r.renewals, func(nr *nodeRenewal) bool { return nr.needsBinding })
}

func (nr *nodeRenewal) stageStep() operation.Step {
	return operation.Step{
		Node: nr.Name, Description: "renew a copy of its certificates", Do: func(ctx context.Context) error {
			return nr.renewal.Stage(ctx, renewal.Staging{
				Host: nr.Host, Kubeadm: nr.kubeadm, Dir: workDir, Config: nr.run.State.Config, Identity: nr.identity,
			})
		},
	}
}

func (nr *nodeRenewal) windowSteps() []operation.Step {
	return nr.change.Steps("restart "+nr.change.Restarted(), "keep the new certificates")
}

// usesNewCertificates verifies that the node has and serves its renewed certificates.
// It also reads the node anew, for the result.
func (nr *nodeRenewal) usesNewCertificates(ctx context.Context) error {
	if err := nr.renewal.Verify(ctx, nr.Host, nr.Manifests); err != nil {
		return err
	}
	after := node{Node: new(*nr.Node)}
	if err := nr.run.read(ctx, &after); err != nil {
		return err
	}
	nr.result.Certificates, nr.result.Served = after.result.Certificates, after.result.Served
	return nil
}
