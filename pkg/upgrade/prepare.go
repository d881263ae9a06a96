package upgrade

import (
	"context"

	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/survey"
)

// Prepare plans the delivery of an upgrade's binaries and images, which restarts nothing. The binaries stay on the
// nodes until an upgrade has used them.
func Prepare(ctx context.Context, session *operation.Session, options Options) (*operation.Proposal, error) {
	// Hand edits have no bearing on what is delivered, so they are left for the upgrade to report.
	options.DiscardEdits = !options.KeepEdits
	j, err := newJob(ctx, session, options)
	if err != nil {
		return nil, err
	}
	j.onlyDelivers = true
	return j.Propose(ctx, survey.Verb{
		Phases:  []survey.Phase{j.observe, j.inspect, j.screen, j.chooseVersionSteps, j.stage},
		Reviews: []survey.Phase{j.design, j.planAddOns},
		Plan:    j.planDelivery, Describe: j.describe,
		Again: func(ctx context.Context) (*operation.Proposal, error) { return Prepare(ctx, session, options) },
	})
}

// planDelivery lets no node's failure stop the others.
func (j *job) planDelivery() operation.Plan {
	stage := operation.Stage{Limit: j.options.Parallel}
	for _, n := range filter.Where(j.nodes, (*node).hasUpgrades) {
		step := n.step("pull its images, and keep its new binaries in "+preparedDir(n.installed.Home()), n.deliver)
		step.Preliminary = true
		stage.Lanes = append(stage.Lanes, []operation.Step{step})
	}
	return operation.Plan{stage}
}

func (n *node) deliver(ctx context.Context) error {
	var work []func(context.Context) error
	if n.transient {
		defer n.Host.Leave(ctx)
		work = append(work, n.reenter)
	}
	if n.model != nil {
		work = append(work, n.stageBinaries)
	}
	err := n.workUnlessBlocked(ctx, append(work, n.keepPrepared, n.pullImages)...)
	if err == nil {
		n.result.Status = statusPrepared
		n.clearWorkDir(ctx)
	}
	return err
}
