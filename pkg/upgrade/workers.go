package upgrade

import (
	"cmp"
	"context"
	"hash/crc32"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/drain"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

func (j *job) workersAtOnce() int {
	return drain.Slots(j.options.MaxUnavailable, len(j.nodes)-len(j.controlPlaneNodes()))
}

// zone is empty for a control-plane node, whose turn does not depend on it.
func (n *node) zone() string {
	if n.RunsAPIServer() {
		return ""
	}
	return n.Object.Labels[corev1.LabelTopologyZone]
}

// orderWorkers goes zone by zone. Where many are out at once, it scatters those of a zone, the same way in every run:
// neighbours by name tend to be one pool, whose drains would wait for the same budgets.
func (j *job) orderWorkers() {
	several := j.workersAtOnce() > 1
	place := func(u *nodeUpgrade) uint32 {
		if several && u.transient {
			return crc32.ChecksumIEEE([]byte(u.Name))
		}
		return 0
	}
	for _, v := range j.versionSteps {
		slices.SortStableFunc(v.upgrades, func(a, b *nodeUpgrade) int {
			return cmp.Or(strings.Compare(a.zone(), b.zone()), cmp.Compare(place(a), place(b)))
		})
	}
}

// workerStage takes a version step's workers through a queue.
// Fetching can take longer than a turn, so twice as many are
// made ready as are out.
func (j *job) workerStage(v *versionStep) operation.Stage {
	upgrades := filter.Where(v.upgrades, func(u *nodeUpgrade) bool { return !u.RunsAPIServer() })
	slots := j.workersAtOnce()
	queue := &drain.Queue{Slots: slots, Ahead: max(j.options.Parallel, 2*slots)}
	stage := operation.Stage{Slots: slots, Admit: func(ctx context.Context, lane int) (ended func(), err error) {
		u := upgrades[lane]
		u.turn, err = queue.Join(ctx, drain.Entrant{Zone: u.zone(), Slow: u.transient, Out: u.cordoned})
		return func() {
			u.turn.Leave()
			u.tidy(ctx)
		}, err
	}}
	for _, u := range upgrades {
		steps := u.steps()
		steps[0].Await = func(ctx context.Context) error { return u.awaitSlot(ctx, slots) }
		if u.transient {
			steps = slices.Insert(steps, 0, u.readyStep())
		}
		stage.Lanes = append(stage.Lanes, operation.InRound(u.round(), steps))
	}
	return stage
}

func (u *nodeUpgrade) awaitSlot(ctx context.Context, slots int) (err error) {
	var demand drain.Demand
	if u.drains && slots > 1 {
		demand, err = u.job.budgets.Demand(ctx, u.Name)
	}
	if err != nil {
		return err
	}
	return u.turn.Await(ctx, demand)
}

// tidy leaves a transient worker whose turn is over. After a failure, an undo may still need it.
func (u *nodeUpgrade) tidy(ctx context.Context) {
	if !u.transient || ctx.Err() != nil {
		return
	}
	if u == u.upgrades[len(u.upgrades)-1] || u.result.Status == statusHeldBack {
		u.clearWorkDir(ctx)
	}
	u.Host.Leave(ctx)
	if u.model != nil {
		u.shrinkObject()
	}
}

// pullStage brings the add-ons' images to the transient workers. It precedes the add-ons' update, since a DaemonSet
// deletes a node's kube-proxy before it knows whether the new one can be pulled.
func (j *job) pullStage() operation.Stage {
	stage := operation.Stage{Limit: j.width()}
	for _, n := range filter.Where(j.nodes, func(n *node) bool { return n.transient && len(n.wantedImages()) > 0 }) {
		step := n.step("pull its images", n.pullImages)
		// One that has gone down since the plan would hold up all others. Its own turn reports it.
		step.Done = func(ctx context.Context) (bool, error) {
			now, err := cluster.Current(ctx, j.Session.Client, n.Name)
			if apierrors.IsNotFound(err) {
				return true, nil
			}
			return err == nil && !now.Ready(), err
		}
		stage.Lanes = append(stage.Lanes, []operation.Step{step})
	}
	return stage
}
