// Package operation runs a plan safely: one at a time in a cluster, step by step, and back again on failure.
package operation

import (
	"cmp"
	"context"
)

// Step is one action. Do and Undo must be safe to repeat, and Undo must cope with a Do that got only part way.
type Step struct {
	// Node names the node that the step changes, and is empty for the whole cluster.
	Node        string
	Description string
	// Await, if set, holds the step back until it may begin. The wait is not shown as the step's time.
	Await func(context.Context) error
	// Done, if set, reports that there is nothing left to do. The step can still be undone.
	Done func(context.Context) (bool, error)
	Do   func(context.Context) error
	Undo func(context.Context) error
	// Begun means that an earlier run may have done some of this, so it is undone even if this run never gets here.
	Begun bool
	// Pending, if set, alone decides whether the step is undone.
	// It suits what must not outlast the run, such as a cordon.
	Pending func() bool
	// Commit marks a point of no return: once the step starts, its node's earlier steps are never undone.
	Commit bool
	// Barrier keeps its node's earlier steps in place if this step's own Undo fails.
	Barrier bool
	// Preliminary marks a step that leaves nothing to undo. Its failure ends only its own lane: the stage's other lanes
	// run to their ends, and the run fails then.
	Preliminary bool
	// Stays, if set, reports whether a failed run has left the step's change in place.
	// Otherwise that is so for a commit point.
	Stays func() bool
	// Forget drops the journal's entry that the step records. It follows the undos of a failed run, unless some of the
	// node's work from this step on is still in place. For a step of the whole cluster, any node's work counts.
	Forget func(context.Context) error
	// Snapshot is where the step saves a snapshot of etcd, if it does.
	Snapshot string

	// Effect, Round and Bookkeeping only shape what is shown.
	Effect Effect
	// Round names the pass over the nodes that the step is part of, in a plan that makes several.
	Round string
	// Bookkeeping marks a step that is of no interest on a terminal, unless it fails.
	Bookkeeping bool
}

// Effect is what a step means for those who use the cluster. A plan's summary is made of these.
type Effect struct {
	// Restarts names what restarts on the step's node.
	Restarts []string
	// StopsAPIServer means that the node's API server is down for a time, or for good.
	StopsAPIServer bool
	Drains         bool
	// Irreversible says what no rollback and no later command can take back.
	Irreversible []string
}

// InRound sets the steps' Round, and returns them.
func InRound(round string, steps []Step) []Step {
	for i := range steps {
		steps[i].Round = round
	}
	return steps
}

// String is the step as progress and plans show it.
func (s Step) String() string { return Task{Node: s.Node, Description: s.Description}.String() }

// Stage is lanes that run side by side, each a list of steps in order.
type Stage struct {
	Lanes [][]Step
	// Limit is how many lanes run at once. Zero means all.
	Limit int
	// Admit, if set, is called for each lane in turn, which starts once it returns. ended follows the lane's end.
	Admit func(ctx context.Context, lane int) (ended func(), err error)
	// Slots is how many lanes Admit lets into their disruptive part at once.
	Slots int
	// Beside is a lane that runs meanwhile, whatever the limit.
	Beside []Step
	// Independent lanes do not stop each other: one that fails is undone alone, the plan goes on
	// without its node, and the run fails at the end.
	Independent bool
}

func (s Stage) allLanes() [][]Step { return append([][]Step{s.Beside}, s.Lanes...) }

// AtOnce is how many of the stage's nodes may be disturbed at the same time.
func (s Stage) AtOnce() int { return min(cmp.Or(s.Slots, s.Limit, len(s.Lanes)), len(s.Lanes)) }

// InOrder is a stage of one lane.
func InOrder(steps ...Step) Stage { return Stage{Lanes: [][]Step{steps}} }

// Plan is stages in order.
type Plan []Stage

// Steps lists every step, as a dry run shows them.
func (p Plan) Steps() []Step {
	var steps []Step
	for _, stage := range p {
		for _, lane := range stage.allLanes() {
			steps = append(steps, lane...)
		}
	}
	return steps
}
