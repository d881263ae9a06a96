package migrate

import (
	"context"
	"fmt"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// plan orders the steps: the gate before the nodes that depend on it, and the restarts of static pods last.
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
		if n.repairChange != nil {
			repairing = append(repairing, n)
		}
		if len(n.obstacles) > 0 {
			left = append(left, n.Name)
		}
		if n.InControlPlane() {
			inOrder(steps...)
		} else if len(steps) > 0 {
			workers.Lanes = append(workers.Lanes, steps)
		}
	}
	if len(workers.Lanes) > 0 {
		plan = append(plan, workers)
	}

	if j.options.SnapshotPath != "" && slices.ContainsFunc(repairing, (*node).repairsEtcd) {
		inOrder(j.SnapshotStep(j.ControlPlane.Etcd, j.options.SnapshotPath, &j.result.Snapshot))
	}
	for _, n := range change.LeaderLast(repairing, func(n *node) *change.Change { return n.repairChange }) {
		inOrder(n.repairSteps()...)
	}
	if len(plan) > 0 && len(left) > 0 {
		inOrder(operation.Step{Description: "report the nodes that are left", Do: func(context.Context) error {
			return fmt.Errorf("%s could not be migrated; see the findings above, and run the command again",
				someOf(left))
		}})
	}
	return plan
}
