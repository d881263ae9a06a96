package upgrade

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/cpjoin/cpjoin/pkg/hook"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// A hook may have rebooted the node, and returned at once.
const rebootTimeout = 15 * time.Minute

func (u *nodeUpgrade) forHook() hook.Node {
	return hook.Node{Name: u.Name, Role: u.role(), Version: u.toKubelet()}
}

// hookStep runs the user's command, and then waits for the node to be well again with that kubelet.
func (n *node) hookStep(flag, command string, about hook.Node, kubelet string) operation.Step {
	return n.step("run the "+flag+" command", func(ctx context.Context) error {
		if err := n.job.options.Hooks.Run(ctx, command, about); err != nil {
			return err
		}
		return n.job.Target(n.Node).AwaitHealthy(ctx, rebootTimeout, n.kubeletAt(kubelet), &n.job.ControlPlane)
	})
}

// runsScript reports the one upgrade of a node that the user's script precedes: the first that restarts something.
func (u *nodeUpgrade) runsScript() bool {
	return u.job.options.Script != nil && u.to.etcdTag == "" && u.disturbs() &&
		!slices.ContainsFunc(u.versionMoves(), func(earlier *nodeUpgrade) bool {
			return earlier.disturbs() &&
				slices.Index(u.job.versionSteps, earlier.to) < slices.Index(u.job.versionSteps, u.to)
		})
}

// scriptStep treats a control-plane node as if it stopped, since the script may restart its container runtime.
func (u *nodeUpgrade) scriptStep() operation.Step {
	script := u.job.options.Script
	step := u.step(script.Description(), func(ctx context.Context) error {
		if err := u.job.ControlPlane.AwaitPeersReady(ctx, u.Name, slices.Collect(maps.Keys(u.Manifests))); err != nil {
			return err
		}
		if err := script.Run(ctx, u.Host, u.forHook()); err != nil {
			return err
		}
		// What was rehearsed may no longer hold. kubeadm's own restarts would come between the check and the window.
		if !u.byKubeadm() {
			u.change.CheckAgain()
		}
		return u.job.Target(u.Node).AwaitHealthy(ctx, rebootTimeout, "", &u.job.ControlPlane)
	})
	step.Effect = script.Effect()
	return step
}
