package reboot

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/drain"
	"github.com/cpjoin/cpjoin/pkg/hook"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

func (n *node) forHook() hook.Node {
	return hook.Node{Name: n.Name, Role: n.role(), Version: n.KubeletVersion()}
}

func (n *node) hook(command string) func(context.Context) error {
	return func(ctx context.Context) error { return n.job.options.Hooks.Run(ctx, command, n.forHook()) }
}

// claim takes the node out of service. It reads the Node again, since the plan may be hours old.
func (n *node) claim(ctx context.Context) error {
	if err := n.job.ControlPlane.AwaitLastOneBack(ctx); err != nil {
		return err
	}
	if err := n.job.Target(n.Node).AwaitReady(ctx, time.Minute, ""); err != nil {
		return err
	}
	if err := errors.Join(n.refresh(ctx), n.Host.Return(ctx)); err != nil {
		return err
	}
	n.entry.Cordoned = n.entry.Cordoned || n.drains() && !n.Object.Spec.Unschedulable
	if err := n.record(ctx); err != nil || !n.drains() {
		return err
	}
	if err := drain.SetCordoned(ctx, n.job.Session.Client, n.Name, true); err != nil {
		return err
	}
	err := drain.Drain(ctx, n.job.Session.Client, n.Name, n.job.options.Drain)
	if err == nil && n.turn != nil {
		n.turn.Drained()
	}
	return err
}

// runScript treats a control-plane node as if it stopped, since the script may restart its container runtime.
func (n *node) runScript(ctx context.Context) error {
	if err := n.awaitPeers(ctx); err != nil {
		return err
	}
	n.result.Status = statusUnfinished
	return n.job.options.Script.Run(ctx, n.Host, n.forHook())
}

func (n *node) rehearseAfterScript(ctx context.Context) error {
	if err := n.awaitHealthy(ctx); err != nil {
		return err
	}
	return n.rehearseAgain(ctx)
}

func (n *node) awaitHealthy(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, n.job.options.Patience)
	defer cancel()
	return n.job.Target(n.Node).AwaitHealthy(ctx, n.job.options.Patience, "", &n.job.ControlPlane)
}

func (n *node) awaitPeers(ctx context.Context) error {
	if err := n.job.Target(n.Node).MakeReplaySafe(ctx, &n.job.ControlPlane, n.Manifests, n.Manifests); err != nil {
		return err
	}
	return n.job.ControlPlane.AwaitPeersReady(ctx, n.Name, slices.Collect(maps.Keys(n.Manifests)))
}

func (n *node) reboot(ctx context.Context) error {
	reboot := controlplane.Reboot{Client: n.job.Session.Client, Host: n.Host, BootID: n.boot.id}
	if n.RunsAPIServer() {
		own, _ := n.AsRun().APIEndpoint()
		reboot.Manifests, reboot.EndpointPods = n.Manifests, n.endpointPods()
		reboot.Refusal = change.Restart{
			Target: n.job.Target(n.Node), ControlPlane: &n.job.ControlPlane, Server: n.Manifests[kubeadm.APIServer],
			Endpoint: own, Kubectl: n.Machine.Kubectl,
		}.Refusal()
		if err := n.job.ControlPlane.BeforeRestart(ctx, n.Name); err != nil {
			return err
		}
	}
	n.entry.BootID, n.entry.Request, n.entry.Updated = n.boot.id, n.job.options.request(), time.Now().UTC()
	if err := n.record(ctx); err != nil {
		return err
	}
	// Last, since the way to the cluster may have been cut for minutes.
	if err := n.awaitPeers(ctx); err != nil {
		return err
	}
	n.down, n.result.Status = true, statusUnfinished
	return reboot.Start(ctx)
}

func (n *node) awaitBack(ctx context.Context) error {
	err := retry.AtMost(ctx, n.job.options.Patience, func(ctx context.Context) error {
		if err := n.refresh(ctx); err != nil {
			return err
		}
		if booted := n.Object.Status.NodeInfo.BootID; booted == n.entry.BootID {
			return errors.New("its kubelet has reported no new boot")
		}
		return nil
	})
	if err == nil {
		err = n.job.Target(n.Node).AwaitReady(retry.WithoutPace(ctx), n.job.options.Patience, "")
	}
	if err == nil {
		// The old helper pod has ended with the machine.
		n.Host.Leave(ctx)
		err = n.awaitHealthy(ctx)
	}
	if err != nil {
		return fmt.Errorf("%w; look at its console, and at `journalctl -u cpjoin-reboot` if it never went down; "+
			"once it is back, run the same command again", err)
	}
	n.down, n.result.NewBootID = false, n.Object.Status.NodeInfo.BootID
	return nil
}

func (n *node) uncordon(ctx context.Context) error {
	if !n.entry.Cordoned {
		return nil
	}
	err := drain.SetCordoned(ctx, n.job.Session.Client, n.Name, false)
	n.entry.Cordoned = err != nil
	return err
}

func (n *node) release(ctx context.Context) error {
	if err := n.uncordon(ctx); err != nil {
		return err
	}
	err := n.noteDone(ctx)
	if err == nil {
		n.result.Status = statusRebooted
	}
	return err
}

// suspend puts a node that is up back in service. One that has rebooted stays in the journal, so that the next run does
// not reboot it again; so does one that an earlier run may have sent down.
func (n *node) suspend(ctx context.Context) error {
	if err := n.uncordon(ctx); err != nil {
		return err
	}
	if n.result.NewBootID != "" || n.job.journal.Left[n.Name].BootID != "" {
		return n.record(ctx)
	}
	return n.forget(ctx)
}
