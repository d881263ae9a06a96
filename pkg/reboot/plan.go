package reboot

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/drain"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

func (j *job) plan() operation.Plan {
	var plan operation.Plan
	controlPlane := j.controlPlaneInOrder()
	if j.options.SnapshotPath != "" && j.ControlPlane.Etcd != nil &&
		slices.ContainsFunc(controlPlane, func(n *node) bool { return !n.hasRebooted() }) {
		plan = append(plan,
			operation.InOrder(j.SnapshotStep(j.ControlPlane.Etcd, j.options.SnapshotPath, &j.result.Snapshot)))
	}
	for _, n := range controlPlane {
		plan = append(plan, operation.InOrder(n.steps()...))
	}
	plan = append(plan, j.workerStage())

	var last []operation.Step
	for _, name := range slices.Sorted(maps.Keys(j.journal.Left)) {
		if name != operation.WholeCluster && j.State.Nodes[name] == nil {
			last = append(last, j.journal.Close(name, "drop it from the journal, since the Node is gone"))
		}
	}
	if _, left := j.journal.Left[operation.WholeCluster]; left || len(j.chosenNodes()) > 0 {
		last = append(last, j.journal.Close(operation.WholeCluster, "drop the run's entry from the journal"))
	}
	return append(plan, operation.InOrder(last...))
}

// controlPlaneInOrder puts first a node that an interrupted run has left, and etcd's leader last, so that leadership
// moves once.
func (j *job) controlPlaneInOrder() []*node {
	rank := func(n *node) int {
		member, _ := j.ControlPlane.EtcdStatus.ByPeerURL(n.Manifests.EtcdPeerURL())
		return slices.Index([]bool{n.journaled, !member.Leader, true}, true)
	}
	nodes := filter.Where(j.chosenNodes(), (*node).RunsAPIServer)
	slices.SortStableFunc(nodes, func(a, b *node) int { return cmp.Compare(rank(a), rank(b)) })
	return nodes
}

func (j *job) workersAtOnce() int {
	return drain.Slots(j.options.MaxUnavailable, len(j.nodes)-len(filter.Where(j.nodes, (*node).RunsAPIServer)))
}

// workerStage takes the workers zone by zone, after those that an interrupted run has left.
func (j *job) workerStage() operation.Stage {
	workers := filter.Where(j.chosenNodes(), func(n *node) bool { return !n.RunsAPIServer() })
	place := func(n *node) string {
		if n.journaled {
			return ""
		}
		return "zone " + n.Object.Labels[corev1.LabelTopologyZone]
	}
	slices.SortStableFunc(workers, func(a, b *node) int { return strings.Compare(place(a), place(b)) })
	slots := j.workersAtOnce()
	queue := &drain.Queue{Slots: slots, Ahead: slots}
	stage := operation.Stage{Slots: slots, Admit: func(ctx context.Context, lane int) (ended func(), err error) {
		n := workers[lane]
		n.turn, err = queue.Join(ctx, drain.Entrant{
			Zone: n.Object.Labels[corev1.LabelTopologyZone], Out: n.entry.Cordoned || n.down,
		})
		return func() {
			n.turn.Leave()
			if ctx.Err() == nil {
				n.Host.Leave(ctx)
			}
		}, err
	}}
	for _, n := range workers {
		steps := n.steps()
		steps[0].Await = func(ctx context.Context) error { return n.awaitSlot(ctx, slots) }
		stage.Lanes = append(stage.Lanes, steps)
	}
	return stage
}

func (n *node) awaitSlot(ctx context.Context, slots int) (err error) {
	var demand drain.Demand
	if n.drains() && slots > 1 {
		demand, err = n.job.budgets.Demand(ctx, n.Name)
	}
	if err != nil {
		return err
	}
	return n.turn.Await(ctx, demand)
}

func (n *node) steps() []operation.Step {
	hooks := n.job.options.Hooks
	var steps []operation.Step
	add := func(description string, do func(context.Context) error) *operation.Step {
		steps = append(steps, operation.Step{Node: n.Name, Description: description, Do: do})
		return &steps[len(steps)-1]
	}
	if !n.hasRebooted() {
		if hooks.BeforeNode != "" {
			add("run the --before-node command", n.hook(hooks.BeforeNode))
		}
		if n.drains() {
			add("cordon and drain it", n.claim).Effect = operation.Effect{
				Drains: true, Irreversible: n.job.options.Drain.Losses(),
			}
		} else {
			add("note it in the journal", n.claim).Bookkeeping = true
		}
		if script := n.job.options.Script; script != nil {
			run := add(script.Description(), n.runScript)
			run.Commit, run.Effect = true, script.Effect()
			add("see that it would still come back", n.rehearseAfterScript)
		}
		reboot := add("reboot it", n.reboot)
		reboot.Commit, reboot.Effect = true, operation.Effect{
			Restarts: []string{"the machine"}, StopsAPIServer: n.RunsAPIServer(),
			Irreversible: []string{"a node that does not boot needs its console"},
		}
	}
	add("wait for a new boot, and a healthy node", n.awaitBack)
	if hooks.AfterNode != "" {
		add("run the --after-node command", n.hook(hooks.AfterNode))
	}
	add(map[bool]string{true: "uncordon it, unless it was cordoned before", false: "note it as done"}[n.drains()],
		n.release).Bookkeeping = !n.drains()
	// One step per node undoes it, wherever the run stops.
	steps[0].Undo, steps[0].Pending = n.suspend, func() bool { return n.journaled && !n.down }
	return steps
}
