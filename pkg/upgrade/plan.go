package upgrade

import (
	"context"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/renewal"
)

func (j *job) plan() operation.Plan {
	preparation := operation.Stage{Limit: j.options.Parallel}
	for _, n := range filter.Where(j.nodes, func(n *node) bool { return len(n.upgrades) > 0 && !n.transient }) {
		preparation.Lanes = append(preparation.Lanes, []operation.Step{
			{Node: n.Name, Description: "pull its images, and stage its new files", Do: n.prepare},
		})
	}
	plan := operation.Plan{preparation, operation.InOrder(j.returnWaitingNodes()...)}
	rewrites := j.encryption != nil && j.encryption.rewrites && j.ControlPlane.Etcd != nil
	if j.options.SnapshotPath != "" &&
		(rewrites || j.anyUpgrade(func(u *nodeUpgrade) bool { return u.stops(kubeadm.Etcd) })) {
		plan = append(plan,
			operation.InOrder(j.SnapshotStep(j.ControlPlane.Etcd, j.options.SnapshotPath, &j.result.Snapshot)))
	}
	if j.anyUpgrade(func(u *nodeUpgrade) bool { return u.needsBinding }) {
		plan = append(plan, operation.InOrder(renewal.BindingStep(j.Session)))
	}
	firstUpdate := slices.IndexFunc(j.versionSteps, j.updatesCluster)
	for i, v := range j.versionSteps {
		var pulls operation.Stage
		if i == firstUpdate {
			pulls = j.pullStage()
		}
		plan = append(plan, j.stagesFor(v, pulls)...)
	}
	if j.storesKubeletConfig() {
		plan = append(plan, operation.InOrder(j.storeKubeletConfigStep()))
	}
	return append(plan, operation.InOrder(j.forgetDeletedNodes()...))
}

// stagesFor puts the pulls as late as the add-ons allow.
func (j *job) stagesFor(v *versionStep, pulls operation.Stage) operation.Plan {
	var plan operation.Plan
	encrypts := j.encryption != nil && v == j.lastStep()
	if encrypts {
		plan = append(plan, operation.InOrder(j.noteEncryptionStep()))
	}
	for _, u := range filter.Where(v.upgrades, (*nodeUpgrade).RunsAPIServer) {
		plan = append(plan, operation.InOrder(u.steps()...))
	}
	if encrypts {
		plan = append(plan, j.encryptionStages()...)
	}
	// A kubeadm without phases updates them along with the control plane.
	if !kubeadm.UpgradePhases.In(v.release.Minor) && slices.ContainsFunc(v.upgrades, (*nodeUpgrade).byKubeadm) {
		plan = slices.Insert(plan, 0, pulls)
	} else {
		plan = append(plan, pulls)
	}
	workers := j.workerStage(v)
	if j.updatesCluster(v) {
		first, rest := j.clusterSteps(v)
		plan, workers.Beside = append(plan, operation.InOrder(first...)), rest
	}
	return append(plan, workers)
}

func (u *nodeUpgrade) steps() []operation.Step {
	// Hooks gate a node's upgrade, which a version step for etcd alone is not.
	hooks := u.to.etcdTag == "" && (u.disturbs() || u.journaled)
	var steps []operation.Step
	if hooks && u.job.options.Hooks.BeforeNode != "" && u.disturbs() {
		steps = append(steps, u.hookStep("--before-node", u.job.options.Hooks.BeforeNode, u.forHook(), u.fromKubelet))
	}
	steps = append(steps, u.claimStep())
	if u.runsScript() {
		steps = append(steps, u.scriptStep())
	}
	if u.byKubeadm() {
		steps = append(steps, u.kubeadmRestartSteps()...)
	}
	steps = append(steps, u.installSteps()...)
	if !u.RunsAPIServer() && !u.job.options.KeepVersions {
		steps = append(steps, u.kubeadmNodeStep(u.to))
	}
	if hooks && u.job.options.Hooks.AfterNode != "" {
		steps = append(steps, u.hookStep("--after-node", u.job.options.Hooks.AfterNode, u.forHook(), u.to.version))
	}
	return operation.InRound(u.round(), append(steps, u.releaseStep()))
}

// round names the pass over the nodes that the node upgrade is part of.
func (u *nodeUpgrade) round() string {
	if e := u.job.encryption; e != nil && u.job.options.KeepVersions && len(e.passes) > 1 {
		return passRound(0)
	}
	return u.to.String()
}

func (n *node) step(description string, do func(context.Context) error) operation.Step {
	return operation.Step{Node: n.Name, Description: description, Do: do}
}

// returnWaitingNodes uncordons the nodes of an interrupted run whose turn is not the first,
// since other drains need their room.
func (j *job) returnWaitingNodes() []operation.Step {
	var all []*nodeUpgrade
	for _, v := range j.versionSteps {
		all = append(append(all, filter.Where(v.upgrades, (*nodeUpgrade).RunsAPIServer)...), v.upgrades...)
	}
	var steps []operation.Step
	for _, n := range filter.Where(j.nodes, func(n *node) bool {
		return n.cordoned && len(all) > 0 && n != all[0].node
	}) {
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
