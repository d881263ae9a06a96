package endpoint

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/renewal"
)

// plan orders the steps: certificates, ConfigMaps, and then clients, so that none moves before every API server has the
// new name. Until the ConfigMaps change, a failure undoes everything; after that, one on the control plane stops the
// run, and one on a worker concerns only that worker.
func (j *job) plan() operation.Plan {
	steps := slices.Concat(j.certificateSteps(), j.configSteps(), j.listProxiesSteps())
	for _, n := range j.controlPlane {
		steps = append(steps, n.clientSteps()...)
	}
	workers := operation.Stage{Limit: j.options.Parallel, Independent: true}
	for _, n := range j.workers {
		if lane := n.clientSteps(); len(lane) > 0 {
			workers.Lanes = append(workers.Lanes, lane)
		}
	}
	if len(steps) == 0 && len(workers.Lanes) == 0 && !j.resumed {
		return nil
	}
	j.result.Status = Planned
	return operation.Plan{
		operation.InOrder(slices.Insert(steps, 0, j.recordStep())...), workers, operation.InOrder(j.finishStep()),
	}
}

func (j *job) recordStep() operation.Step {
	return j.journal.Open(operation.Step{Description: "note the old address in the journal"}, new(j.entry()))
}

func (j *job) entry() record {
	entry := record{Endpoint: j.route.to, Previous: j.route.previous}
	entry.RestartProxy = j.proxy.stale ||
		slices.ContainsFunc(slices.Concat(j.controlPlane, j.workers), (*node).restartsProxy)
	if j.proxy.old != nil {
		entry.OldProxies = sets.List(j.proxy.old)
	}
	return entry
}

func (j *job) finishStep() operation.Step {
	step := operation.Step{Description: "close the journal's entry", Commit: true, Bookkeeping: true}
	step.Do = func(ctx context.Context) error {
		var failed []string
		for _, node := range j.result.Nodes {
			if node.Status == Failed {
				failed = append(failed, node.Name)
			}
		}
		if len(failed) > 0 {
			return fmt.Errorf("it stays open for %s; fix what failed there, and run the command again",
				strings.Join(failed, ", "))
		}
		if err := j.journal.Forget(ctx, operation.WholeCluster); err != nil {
			return err
		}
		j.result.Status = Changed
		return nil
	}
	return step
}

func (j *job) certificateSteps() []operation.Step {
	var reissue, keep []operation.Step
	for _, n := range j.controlPlane {
		if n.reissue {
			steps := n.reissueSteps()
			reissue, keep = append(reissue, steps[0]), append(keep, steps[1])
		}
	}
	if len(reissue) == 0 && len(j.edits) == 0 {
		return nil
	}
	verify := operation.Step{
		Description: "see that a client accepts the certificate at " + j.route.to.String(),
		Do: func(ctx context.Context) error {
			return j.controlPlane[0].awaitValid(ctx, j.route.to, renewal.ReloadTimeout)
		},
	}
	return slices.Concat(reissue, []operation.Step{verify}, keep)
}

func (n *node) clientSteps() []operation.Step {
	if !n.changeable() {
		return nil
	}
	var steps []operation.Step
	if len(n.kubeconfigs) > 0 {
		steps = n.kubeconfigSteps()
	}
	if n.restartsProxy() {
		steps = append(steps, n.proxyStep())
	}
	return steps
}
