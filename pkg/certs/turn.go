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

// turn is one node's renewal.
type turn struct {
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

func (r *renewRun) newTurn(n *node, identity kubeadm.NodeIdentity) *turn {
	t, components := &turn{node: n, run: r, identity: identity}, r.State.Config.Components()
	t.change = &change.Change{
		Target: r.Target(n.Node), Guard: guard.New(n.Host, verb), Staged: n.renewal.Sources(workDir),
		Expect:  map[string][]byte{},
		Kubelet: &change.Kubelet{},
		Pods: &change.Pods{
			Before: n.Manifests, After: n.Manifests, Restart: components, Endpoint: identity.Endpoint,
			ControlPlane: &r.ControlPlane,
			Readers:      staticpod.Readers(n.Files, n.Links, components, n.renewal.Paths()),
		},
		Effect: t.usesNewCertificates,
		OnState: func(_ context.Context, state change.State) error {
			n.result.Status, n.result.OutageSeconds = statusOf[state], t.change.Outage().Seconds()
			return nil
		},
	}
	for _, credential := range n.renewal.Renew {
		t.change.Expect[credential.Path] = n.Files[credential.Path].Data
	}
	for _, component := range components {
		t.change.Expect[kubeadm.ManifestPath(component)] = n.Files[kubeadm.ManifestPath(component)].Data
	}
	return t
}

// rehearse shows that each node would come back from its restart.
func (r *renewRun) rehearse(ctx context.Context) error {
	if len(r.turns) == 0 {
		return nil
	}
	return r.Session.Show("rehearse the restarts", func() error {
		group, ctx := errgroup.WithContext(ctx)
		for _, t := range r.turns {
			group.Go(func() error { return r.Note(t.change.Check(ctx)) })
			group.Go(func() (err error) {
				t.needsBinding, err = t.renewal.NeedsKubeletBinding(ctx, t.Host, t.kubeadm)
				if !t.needsBinding {
					return err
				}
				return r.Note(renewal.CheckRightToBind(ctx, r.Session))
			})
		}
		return group.Wait()
	})
}

func (r *renewRun) needsBinding() bool {
	return slices.ContainsFunc(r.turns, func(t *turn) bool { return t.needsBinding })
}

func (t *turn) stageStep() operation.Step {
	return operation.Step{
		Node: t.Name, Description: "renew a copy of its certificates", Do: func(ctx context.Context) error {
			return t.renewal.Stage(ctx, renewal.Staging{
				Host: t.Host, Kubeadm: t.kubeadm, Dir: workDir, Config: t.run.State.Config, Identity: t.identity,
			})
		},
	}
}

func (t *turn) windowSteps() []operation.Step {
	return t.change.Steps("open its window, which restarts "+t.change.Restarted(), "keep the new certificates")
}

// usesNewCertificates also reads the node anew, for the result.
func (t *turn) usesNewCertificates(ctx context.Context) error {
	if err := t.renewal.Verify(ctx, t.Host, t.Manifests); err != nil {
		return err
	}
	after := node{Node: new(*t.Node)}
	if err := t.run.read(ctx, &after); err != nil {
		return err
	}
	t.result.Certificates, t.result.Served = after.result.Certificates, after.result.Served
	return nil
}
