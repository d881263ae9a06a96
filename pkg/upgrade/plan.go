package upgrade

import (
	"context"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/renewal"
)

func (j *job) plan() operation.Plan {
	preparation := operation.Stage{Limit: j.options.Parallel}
	for _, n := range where(j.nodes, func(n *node) bool { return len(n.moves) > 0 && !n.transient }) {
		preparation.Lanes = append(preparation.Lanes, []operation.Step{
			{Node: n.Name, Description: "pull its images, and stage its new files", Do: n.prepare},
		})
	}
	plan := operation.Plan{preparation, operation.InOrder(j.returnWaitingNodes()...)}
	if j.options.SnapshotPath != "" && j.anyMove(func(m *move) bool { return m.stops(kubeadm.Etcd) }) {
		plan = append(plan,
			operation.InOrder(operation.SnapshotStep(j.ControlPlane.Etcd, j.options.SnapshotPath, &j.result.Snapshot)))
	}
	if j.anyMove(func(m *move) bool { return m.needsBinding }) {
		plan = append(plan, operation.InOrder(renewal.BindingStep(j.Session)))
	}
	firstUpdate := slices.IndexFunc(j.hops, j.updatesCluster)
	for i, h := range j.hops {
		var pulls operation.Stage
		if i == firstUpdate {
			pulls = j.pullStage()
		}
		plan = append(plan, j.hopStages(h, pulls)...)
	}
	return append(plan, operation.InOrder(j.forgetDeletedNodes()...))
}

// hopStages puts the pulls as late as the add-ons allow.
func (j *job) hopStages(h *hop, pulls operation.Stage) operation.Plan {
	var plan operation.Plan
	for _, m := range where(h.moves, (*move).RunsAPIServer) {
		plan = append(plan, operation.InOrder(m.steps()...))
	}
	// A kubeadm without phases updates them along with the control plane.
	if !kubeadm.UpgradePhases.In(h.release.Minor) && slices.ContainsFunc(h.moves, (*move).byKubeadm) {
		plan = slices.Insert(plan, 0, pulls)
	} else {
		plan = append(plan, pulls)
	}
	workers := j.workerStage(h)
	if j.updatesCluster(h) {
		first, rest := j.clusterSteps(h)
		plan, workers.Beside = append(plan, operation.InOrder(first...)), rest
	}
	return append(plan, workers)
}

func (m *move) steps() []operation.Step {
	// Hooks gate a node's upgrade, which a hop for etcd alone is not.
	hooks := m.hop.etcdTag == "" && (m.disturbs() || m.journaled)
	var steps []operation.Step
	if hooks && m.job.options.BeforeNode != "" && m.disturbs() {
		steps = append(steps, m.hookStep("--before-node", m.job.options.BeforeNode, m.fromKubelet))
	}
	steps = append(steps, m.claimStep())
	if m.byKubeadm() {
		steps = append(steps, m.kubeadmRestartSteps()...)
	}
	steps = append(steps, m.installSteps()...)
	if !m.RunsAPIServer() {
		steps = append(steps, m.kubeadmNodeStep(m.hop))
	}
	if hooks && m.job.options.AfterNode != "" {
		steps = append(steps, m.hookStep("--after-node", m.job.options.AfterNode, m.hop.version))
	}
	return append(steps, m.releaseStep())
}

func (n *node) step(description string, do func(context.Context) error) operation.Step {
	return operation.Step{Node: n.Name, Description: description, Do: do}
}

// returnWaitingNodes uncordons the nodes of an interrupted run whose turn is not the first,
// since other drains need their room.
func (j *job) returnWaitingNodes() []operation.Step {
	var all []*move
	for _, h := range j.hops {
		all = append(append(all, where(h.moves, (*move).RunsAPIServer)...), h.moves...)
	}
	var steps []operation.Step
	for _, n := range where(j.nodes, func(n *node) bool { return n.cordoned && len(all) > 0 && n != all[0].node }) {
		steps = append(steps, n.step("uncordon it until its turn", n.suspend))
	}
	return steps
}

func (j *job) forgetDeletedNodes() []operation.Step {
	var steps []operation.Step
	for name := range j.journal.Left {
		if name != operation.WholeCluster && j.State.Nodes[name] == nil {
			steps = append(steps, j.journal.Close(name, "drop it from the journal, since the Node is gone"))
		}
	}
	slices.SortFunc(steps, func(a, b operation.Step) int { return strings.Compare(a.Node, b.Node) })
	return steps
}
