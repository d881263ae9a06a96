package operation

import (
	"context"
	"fmt"
	"sync/atomic"
)

// Outcome is how a step ended.
type Outcome string

// The outcomes.
const (
	Succeeded Outcome = "done"
	Skipped   Outcome = "skipped"
	Failed    Outcome = "failed"
)

// Task is work as progress shows it: a step, its rollback, or a part of the checks.
type Task struct {
	Node, Description string
	// Position is such as "node 2 of 3", or empty.
	Position    string
	Bookkeeping bool
	// Batch is set for a step of nodes that take turns.
	Batch *Batch
}

// Batch counts the nodes of a stage that has more of them than go at once.
type Batch struct {
	Total int
	Ended atomic.Int64
}

func (t Task) String() string {
	if t.Node == "" {
		return t.Description
	}
	return t.Node + ": " + t.Description
}

// Progress shows work as it happens. It must be safe for concurrent use.
type Progress interface {
	// Begin returns the context for the work, through which package activity reaches the display.
	Begin(ctx context.Context, task Task) (_ context.Context, end func(Outcome))
}

// Show runs work with a line of progress.
func Show(ctx context.Context, progress Progress, task Task, work func(context.Context) error) error {
	ctx, end := progress.Begin(ctx, task)
	if err := work(ctx); err != nil {
		end(Failed)
		return err
	}
	end(Succeeded)
	return nil
}

// turn is one node's part in one round.
type turn struct{ round, node string }

// positions numbers the nodes of each round that has several.
// In a plan with rounds, the steps between them get no number.
func positions(steps []*Step) map[turn]string {
	rounds, numbers := map[string]int{}, map[turn]int{}
	for _, step := range steps {
		if own := (turn{step.Round, step.Node}); step.Node != WholeCluster && numbers[own] == 0 {
			rounds[step.Round]++
			numbers[own] = rounds[step.Round]
		}
	}
	texts, named := map[turn]string{}, len(rounds)-min(rounds[""], 1)
	for own, number := range numbers {
		if rounds[own.round] > 1 && (own.round != "" || len(rounds) == 1) {
			texts[own] = fmt.Sprintf("node %d of %d", number, rounds[own.round])
			if named > 1 {
				texts[own] += ", " + own.round
			}
		}
	}
	return texts
}
