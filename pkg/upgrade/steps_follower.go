package upgrade

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// readyStep does for a transient worker, just ahead of its turn, what was done for the others at the start.
// A worker that fails it has not been touched, so the others go on.
func (u *nodeUpgrade) readyStep() operation.Step {
	description, work := "start its helper pod", []func(context.Context) error{u.reenter}
	switch {
	case u != u.upgrades[0]:
	case u.model == nil:
		description, work = "stage its new files", append(work, u.prepare)
	default:
		description = "fetch and try its binaries, and stage its new files"
		work = append(work, u.seeAsPlanned, u.stageBinaries, u.seeSameRendering, u.examineNode, u.rehearseUpgrades,
			u.prepare)
	}
	step := u.step(description, func(ctx context.Context) error { return u.workUnlessBlocked(ctx, work...) })
	// One that an earlier run has left cordoned must not stay so while the others go on.
	step.Preliminary = !u.cordoned
	return step
}

// workUnlessBlocked does the parts in order, until one fails or has a finding that blocks. The node is then held back.
func (n *node) workUnlessBlocked(ctx context.Context, parts ...func(context.Context) error) (err error) {
	shown := n.job.FindingsOn(n.Name)
	if n.model != nil {
		shown = append(shown, n.job.FindingsOn(n.model.Name)...)
	}
	for _, part := range parts {
		err = part(ctx)
		err = errors.Join(err, n.job.FindingsOn(n.Name).Err())
		if err != nil {
			break
		}
	}
	n.result.Findings = append(n.result.Findings, filter.Where(n.job.FindingsOn(n.Name), func(f check.Finding) bool {
		return !slices.ContainsFunc(shown, func(known check.Finding) bool {
			return known.Check == f.Check && known.Problem == f.Problem && known.Severity == f.Severity
		})
	})...)
	if err != nil && ctx.Err() == nil {
		n.result.Status = statusHeldBack
	}
	return err
}

// reenter reads the Node again, since the plan may be hours old, and starts a helper pod.
func (n *node) reenter(ctx context.Context) error {
	now, err := cluster.Current(ctx, n.job.Session.Client, n.Name)
	switch {
	case err != nil:
		return err
	case now.Object.UID != n.Object.UID:
		return kube.ChangedMeanwhile("its Node")
	case !now.Ready():
		return errors.New("it is not Ready; run the command again once it is back")
	}
	n.Object = now.Object
	return n.Host.Return(ctx)
}

// seeAsPlanned reads again all that made the worker like its model.
func (n *node) seeAsPlanned(ctx context.Context) error {
	// Its moves hold on to these, so keeping the new copy too would double what each worker costs.
	planned := n.Files
	defer func() { n.Files = planned }()
	err := await.All(ctx, n.readFacts, n.findForeignConfig, func(ctx context.Context) error {
		machine, err := cluster.InspectMachine(ctx, n.Host)
		if err == nil && (machine.KubeadmVersion != n.Machine.KubeadmVersion ||
			machine.KubeletVersion != n.Machine.KubeletVersion) {
			return kube.ChangedMeanwhile("its kubeadm or its kubelet")
		}
		return err
	})
	if err == nil && (n.likeness() != n.planned ||
		!bytes.Equal(planned[kubeadm.KubeletFlags].Data, n.Files[kubeadm.KubeletFlags].Data)) {
		return kube.ChangedMeanwhile("its system, or a file of its kubelet,")
	}
	return err
}

// seeSameRendering holds the plan against the node's own kubeadm, which also looks at the machine.
func (n *node) seeSameRendering(ctx context.Context) error {
	rendered := filter.Where(n.job.versionSteps, func(v *versionStep) bool { return n.renderings[v].files != nil })
	for _, v := range rendered {
		own, err := n.renderVersion(ctx, v)
		if err != nil {
			return err
		}
		if n.remakes(kubeadm.KubeletConfig) && !staticpod.SameSettings(own.files[kubeadm.KubeletConfig].Data,
			n.renderings[v].files[kubeadm.KubeletConfig].Data) {
			return fmt.Errorf("kubeadm %s makes another %s there than on %s, which stood for it in the plan; "+
				"run the command again, which plans it anew", v.version, kubeadm.KubeletConfig, n.model.Name)
		}
	}
	return nil
}
