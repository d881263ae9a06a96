// Package operation runs a plan safely: one at a time in a cluster, step by step, and back again on failure.
package operation

import "context"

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
}

// String is the step as progress and plans show it.
func (s Step) String() string {
	if s.Node == "" {
		return s.Description
	}
	return s.Node + ": " + s.Description
}

// Stage is lanes that run side by side, each a list of steps in order.
type Stage struct {
	Lanes [][]Step
	// Limit is how many lanes run at once. Zero means all.
	Limit int
	// Admit, if set, is called for each lane in turn, which starts once it returns. ended follows the lane's end.
	Admit func(ctx context.Context, lane int) (ended func(), err error)
	// Beside is a lane that runs meanwhile, whatever the limit.
	Beside []Step
	// Independent lanes do not stop each other: one that fails is undone alone, the plan goes on
	// without its node, and the run fails at the end.
	Independent bool
}

func (s Stage) allLanes() [][]Step { return append([][]Step{s.Beside}, s.Lanes...) }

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

// Outcome is how a step ended.
type Outcome string

// The outcomes.
const (
	Succeeded Outcome = "done"
	Skipped   Outcome = "skipped"
	Failed    Outcome = "failed"
)

// Progress shows work as it happens. It must be safe for concurrent use.
type Progress interface {
	Begin(description string) (end func(Outcome))
}
