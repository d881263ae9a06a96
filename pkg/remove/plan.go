package remove

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

func (j *job) plan() operation.Plan {
	if j.result.Status == Unchanged {
		return nil
	}
	var steps []operation.Step
	add := func(wanted bool, step operation.Step) {
		step.Node, step.Begun = j.options.Name, j.resumed
		if wanted {
			steps = append(steps, step)
		}
	}
	before, member := !j.record.Committed, j.member != nil
	if member && j.options.SnapshotPath != "" {
		steps = append(steps, j.SnapshotStep(j.ControlPlane.Etcd, j.options.SnapshotPath, &j.result.Snapshot))
	}
	note := operation.Step{Description: "note the removal in the journal", Do: j.writeRecord, Bookkeeping: true}
	// An interrupted run may have left an armed guard on a node that cannot be reached now.
	if j.alive || !j.resumed {
		note.Forget = j.forgetRecord
	}
	add(before, note)
	if j.alive && before {
		add(true, operation.Step{
			Description: "back up its manifests and kubelet.conf, and start the rollback timer", Do: j.arm,
			Undo: j.restore,
		})
		add(len(j.record.EndpointPods) > 0, operation.Step{
			Description: "stop what serves the endpoint, and see that another node takes over: " +
				strings.Join(j.endpointPodFiles(), ", "),
			Do: j.stopEndpointPods,
		})
		add(true, operation.Step{
			Description: "point the kubelet at the endpoint, " + j.State.EndpointAddress(), Do: j.useEndpoint,
			Effect: operation.Effect{Restarts: []string{"the kubelet"}},
		})
		add(j.delayedManifest != nil, operation.Step{
			Description: "restart the API server with a shutdown delay, in which the load balancer can let go of it",
			Do:          j.addShutdownDelay, Undo: j.dropShutdownDelay,
			Effect: operation.Effect{Restarts: []string{kubeadm.APIServer}},
		})
		add(member, operation.Step{Description: "move etcd's leadership away, if it leads", Do: j.yieldLeadership})
		add(true, operation.Step{
			Description: "stop the API server, controller manager and scheduler", Do: j.stopServing,
			Effect: operation.Effect{StopsAPIServer: true},
		})
		add(true, operation.Step{
			Description: "see that the cluster works without them, and stop the rollback timer", Do: j.disarm,
		})
	}
	add(!j.alive && j.node != nil, operation.Step{Description: "see that it is still not Ready", Do: j.stillDead})
	commit := operation.Step{Description: "give up its place in the control plane", Commit: true, Do: j.commit}
	if member {
		commit.Description = fmt.Sprintf("remove etcd member %s through another", j.result.EtcdMember)
		commit.Effect.Irreversible = []string{"its etcd member is removed"}
	}
	add(true, commit)
	add(j.alive && j.State.Config.StackedEtcd(), operation.Step{Description: "stop its etcd", Do: j.stopEtcd})
	add(j.alive && len(j.record.Files) > 0, operation.Step{
		Description: "delete its copies of the control plane's files: " + strings.Join(j.record.Files, ", "),
		Do:          j.deleteCarried,
	})
	add(j.alive, operation.Step{
		Description: "delete its CA keys, admin credentials, certificates and etcd data", Do: j.wipe,
		Effect: operation.Effect{Irreversible: []string{"its CA keys, certificates and etcd data are deleted"}},
	})
	add(!j.alive, operation.Step{Description: "delete its mirror pods", Do: j.deleteMirrorPods})
	add(j.node != nil && !j.options.DeleteNode, operation.Step{
		Description: "take the control-plane labels and taint off its Node", Do: j.unmark,
	})
	add(j.node != nil && j.options.DeleteNode, operation.Step{
		Description: "delete its Node", Do: j.deleteNode,
		Effect: operation.Effect{Irreversible: []string{"its Node is deleted"}},
	})
	for _, edit := range j.result.backendEdits {
		add(true, edit.step())
	}
	add(true, operation.Step{Description: "verify the rest of the control plane", Do: j.finish})
	return operation.Plan{operation.InOrder(steps...)}
}

func (j *job) writeRecord(ctx context.Context) error {
	j.result.Status = Unfinished
	return j.journal.Record(ctx, j.options.Name, j.record)
}

// stillDead fails if the Node has become Ready again, as that of a machine which was only rebooting does.
func (j *job) stillDead(ctx context.Context) error {
	node, err := kube.Get(ctx, j.Session.Client.CoreV1().Nodes(), j.options.Name)
	if err == nil && cluster.NodeOf(node).Ready() {
		return errors.New(
			"it has come back; if it should still go, run `kubectl cpjoin remove " + j.options.Name + "` again")
	}
	return err
}

func (j *job) forgetRecord(ctx context.Context) error {
	if err := j.journal.Forget(ctx, j.options.Name); err != nil {
		return err
	}
	j.result.Status = Undone
	return nil
}

// commit records the commit point, drops the backups, and removes the etcd member.
// The backups go first: a manifest put back over deleted data would start a new, empty cluster.
func (j *job) commit(ctx context.Context) error {
	j.record.Committed = true
	if err := j.writeRecord(ctx); err != nil {
		return err
	}
	if j.alive {
		if err := j.discardGuards(ctx); err != nil {
			return err
		}
	}
	if j.member == nil {
		return nil
	}
	return j.ControlPlane.Etcd.Remove(ctx, j.record.EtcdPeerURL)
}

func (j *job) finish(ctx context.Context) error {
	if err := j.awaitAnyPeerReady(ctx); err != nil {
		return err
	}
	if j.ControlPlane.Etcd != nil {
		status, err := j.ControlPlane.Etcd.Status(ctx)
		if err != nil {
			return err
		}
		if member, found := status.ByPeerURL(j.record.EtcdPeerURL); found {
			return fmt.Errorf("etcd still has member %s", member)
		}
	}
	if err := j.Session.Journal.ForgetNode(ctx, j.options.Name); err != nil {
		return err
	}
	j.result.Status = Removed
	if j.alive {
		j.result.Status = Demoted
	}
	return nil
}
