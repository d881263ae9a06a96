package migrate

import (
	"context"
	"fmt"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// plan puts the gate before the nodes that depend on it, and the restarts of static pods last.
// A failure on the control plane stops the run; one on a worker concerns only that worker.
func (j *job) plan() operation.Plan {
	var plan operation.Plan
	inOrder := func(steps ...operation.Step) {
		if len(steps) > 0 {
			plan = append(plan, operation.InOrder(steps...))
		}
	}
	inOrder(j.configSteps()...)

	workers := operation.Stage{Limit: j.options.Parallel, Independent: true}
	var repairing []*node
	var left []string
	for _, n := range j.nodes {
		steps := n.socketSteps()
		if len(steps) > 0 {
			n.unfinished++
		}
		if n.repairChange != nil {
			n.unfinished, repairing = n.unfinished+1, append(repairing, n)
		}
		switch {
		case len(n.obstacles) > 0:
			n.outcome.Status, left = Blocked, append(left, n.Name)
		case n.unfinished > 0:
			n.outcome.Status = Planned
		}
		if len(n.Pods) > 0 || n.HasLabel(kubeadm.ControlPlaneRole) {
			inOrder(steps...)
		} else if len(steps) > 0 {
			workers.Lanes = append(workers.Lanes, steps)
		}
	}
	if len(workers.Lanes) > 0 {
		plan = append(plan, workers)
	}

	if j.options.SnapshotPath != "" && slices.ContainsFunc(repairing, (*node).repairsEtcd) {
		inOrder(operation.SnapshotStep(j.controlPlane.Etcd, j.options.SnapshotPath, &j.result.Snapshot))
	}
	for _, n := range change.LeaderLast(repairing, func(n *node) *change.Change { return n.repairChange }) {
		inOrder(n.repairSteps()...)
	}
	if len(plan) > 0 && len(left) > 0 {
		inOrder(operation.Step{Description: "report the nodes that are left", Do: func(context.Context) error {
			return fmt.Errorf("%s could not be migrated; see the findings above, and run the command again", someOf(left))
		}})
	}
	return plan
}

// onePart wraps the steps of one part of a node's work, so that its status follows them.
func (n *node) onePart(steps ...operation.Step) []operation.Step {
	for i, step := range steps {
		steps[i].Do = func(ctx context.Context) error {
			if err := step.Do(ctx); err != nil {
				n.outcome.Status = Failed
				return err
			}
			if i == len(steps)-1 {
				n.unfinished--
				if n.unfinished == 0 && n.outcome.Status == Planned {
					n.outcome.Status = Migrated
				}
			}
			return nil
		}
	}
	return steps
}
