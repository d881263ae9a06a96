package join

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// The names of a join's guards on the node. Later releases find an interrupted join by them.
const (
	filesGuard   = "join-files"
	kubeletGuard = "join-kubelet"
	etcdGuard    = "join-etcd"
	startGuard   = "join-start"
)

// guards holds a promotion's guards on one node. They are separate because their timers stop at different moments.
// Once etcd may have a member on the node, no timer may touch that member's keys, manifest or data.
type guards struct {
	files, kubelet, etcd, start *guard.Guard
}

func newGuards(on *host.Host) guards {
	return guards{
		files: guard.New(on, filesGuard), kubelet: guard.New(on, kubeletGuard), etcd: guard.New(on, etcdGuard),
		start: guard.New(on, startGuard),
	}
}

// plan prepares all nodes side by side, and then takes them through the control plane one at a time.
func (j *job) plan() operation.Plan {
	if len(j.candidates) == 0 {
		return nil
	}
	plan := operation.Plan{{}}
	if j.options.SnapshotPath != "" && j.ControlPlane.Etcd != nil &&
		slices.ContainsFunc(j.candidates, func(c *candidate) bool { return !c.alreadyVotes() }) {
		plan[0].Lanes = append(plan[0].Lanes, []operation.Step{
			j.SnapshotStep(j.ControlPlane.Etcd, j.options.SnapshotPath, &j.result.Snapshot),
		})
	}
	for _, c := range j.candidates {
		if c.record.Committed {
			plan = append(plan, operation.InOrder(c.commitStep()))
			continue
		}
		issueFirst, issueRest := c.issueSteps()
		plan[0].Lanes = append(plan[0].Lanes, c.begun(c.prepareSteps(issueFirst)))
		starting := c.startSteps()
		first, middle, verify := starting[:1:1], starting[1:len(starting)-1], starting[len(starting)-1]
		if c.config().StackedEtcd() {
			learn, promote := c.etcdSteps()
			plan = append(plan, operation.Stage{Lanes: [][]operation.Step{c.begun([]operation.Step{learn}), issueRest}})
			first = slices.Insert(first, 0, promote)
		}
		plan = append(plan,
			operation.InOrder(c.begun(first)...),
			// The other nodes try the API server while the node finishes, so that this takes no time of its own.
			// They come before the verification, which stops the timer.
			operation.Stage{Lanes: [][]operation.Step{{c.outsideStep()}, c.begun(middle)}},
			operation.InOrder(c.begun(slices.Concat([]operation.Step{verify}, c.balancerSteps(),
				[]operation.Step{c.commitStep()}))...))
	}
	return plan
}

// begun marks the steps of a resumed promotion as Begun, so that a failure undoes the interrupted run's work too, in
// the right order: the keys must never go before the member.
func (c *candidate) begun(steps []operation.Step) []operation.Step {
	for i := range steps {
		steps[i].Begun = c.resumed
	}
	return steps
}

func (c *candidate) writeRecord(ctx context.Context) error {
	c.result.Status = Unfinished
	c.record.Endpoint, c.record.EtcdPeerURL = c.identity.Endpoint, c.etcdPeerURL()
	return c.job.journal.Record(ctx, c.Name, c.record)
}

// forgetRecord drops the node's entry from the journal.
// It fails while the node has a guard of the join, such as one that only an earlier run knew.
func (c *candidate) forgetRecord(ctx context.Context) error {
	if err := c.clearUnusedGuard(ctx); err != nil {
		return err
	}
	left, err := guard.List(ctx, c.Host)
	if err != nil {
		return err
	}
	for _, name := range []string{filesGuard, kubeletGuard, etcdGuard, startGuard} {
		if left[name] != "" {
			return errors.New("part of the promotion is still in place on the node")
		}
	}
	if err := c.job.journal.Forget(ctx, c.Name); err != nil {
		return err
	}
	c.result.Status = Undone
	return nil
}

func (c *candidate) guardsInUse() []*guard.Guard {
	guards := []*guard.Guard{c.guards.files, c.guards.etcd, c.guards.start}
	if c.patchesKubelet() {
		return append(guards, c.guards.kubelet)
	}
	return guards
}

// clearUnusedGuard removes the report that is left if an earlier run's kubelet patch was put back,
// and this run has none.
func (c *candidate) clearUnusedGuard(ctx context.Context) error {
	if !c.resumed || c.patchesKubelet() {
		return nil
	}
	return c.guards.kubelet.Restore(ctx)
}

func (c *candidate) commitStep() operation.Step {
	return operation.Step{
		Node: c.Name, Description: "keep the changes, and delete the backups", Commit: true,
		Do: func(ctx context.Context) error {
			c.record.Committed = true
			if err := c.writeRecord(ctx); err != nil {
				return err
			}
			group, confirming := errgroup.WithContext(ctx)
			for _, g := range c.guardsInUse() {
				group.Go(func() error { return g.Confirm(confirming) })
			}
			group.Go(func() error { return c.clearUnusedGuard(confirming) })
			if err := group.Wait(); err != nil {
				return err
			}
			if err := c.job.journal.Forget(ctx, c.Name); err != nil {
				return err
			}
			c.result.Status = Promoted
			return nil
		},
	}
}
