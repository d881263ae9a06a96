package endpoint

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// Outlasts an exec that hangs because the kubelet has just restarted.
const endpointTimeout = 45 * time.Second

// rehearse shows that what each node restarts would start again.
// A worker where it would not is skipped, if the user agrees.
func (j *job) rehearse(ctx context.Context) error {
	moving := slices.DeleteFunc(slices.Concat(j.controlPlane, j.workers), func(n *node) bool {
		return !n.changeable() || len(n.kubeconfigs) == 0
	})
	if len(moving) == 0 {
		return nil
	}
	return j.Session.Show(ctx, "rehearse the restarts", func(ctx context.Context) error {
		return j.onEach(ctx, moving, func(n *node, ctx context.Context) error {
			findings, err := n.designMove(ctx)
			n.note(findings)
			if slices.Contains(j.workers, n) && n.job.Blocks(n.notes) {
				n.skip()
			}
			return err
		})
	})
}

func (n *node) designMove(ctx context.Context) (check.Findings, error) {
	n.move = n.job.NewChange(n.Node, kubeconfigGuard)
	for _, edit := range n.kubeconfigs {
		n.move.Write = append(n.move.Write, host.NewFile(edit.path, edit.after, 0o600))
		n.move.Expect[edit.path] = n.Files[edit.path].Data
	}
	restarted := n.restartedPods()
	if n.restartsKubelet() || len(restarted) > 0 {
		// Until the certificates are reissued, no client accepts the new address.
		n.move.Kubelet = &change.Kubelet{
			ServerComesLater: slices.ContainsFunc(n.job.controlPlane, func(peer *node) bool { return peer.reissue }),
		}
	}
	if len(restarted) > 0 {
		manifests, incomplete := staticpod.ParseManifests(n.Files, append(slices.Clone(restarted), kubeadm.APIServer))
		if incomplete != nil {
			return check.EndpointConfig.Block(n.Name, "its static pods must restart, but "+incomplete.Error(),
				"put that manifest right first"), ctx.Err()
		}
		own, _ := n.APIEndpoint() // the survey has reported one that is not known
		n.move.Pods = &change.Pods{Before: manifests, After: manifests, Restart: restarted, Endpoint: own}
	}
	return n.move.Check(ctx)
}

func (n *node) kubeconfigSteps() []operation.Step {
	var names []string
	for _, edit := range n.kubeconfigs {
		names = append(names, path.Base(edit.path))
	}
	description := "point " + strings.Join(names, ", ") + " at the endpoint under a guard"
	if restarted := n.move.Restarted(); restarted != "" {
		description += ", and restart " + restarted
	}
	steps := n.move.Steps(description, "keep the kubeconfigs, and delete the backups")
	move := steps[0].Do
	steps[0].Do = func(ctx context.Context) error {
		if err := n.awaitValid(ctx, n.job.route.to, endpointTimeout); err != nil {
			return err
		}
		return move(ctx)
	}
	return steps
}
