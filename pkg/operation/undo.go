package operation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cpjoin/cpjoin/pkg/retry"
)

// Outlasts a guard, since a node that was cut off can be reached only after it has put itself back.
const undoTimeout = 15 * time.Minute

func (e *execution) drop(node string) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.dropped[node] = true
}

// fail undoes the steps that a failure concerns, and then drops the journal's entries that nothing needs.
func (e *execution) fail(ctx context.Context, cause error, concerns func(Step) bool) {
	ctx = context.WithoutCancel(ctx)
	err := e.undo(ctx, e.takeUndoable(concerns))
	err = errors.Join(err, e.undo(ctx, e.takeForgettable(concerns)))
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.failure.Cause, e.failure.UndoError = errors.Join(e.failure.Cause, cause), errors.Join(e.failure.UndoError, err)
}

func (e *execution) takeUndoable(concerns func(Step) bool) (steps []*Step) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	for _, step := range e.steps {
		undoable := e.undoable[step]
		if step.Pending != nil {
			undoable = step.Pending()
		}
		if undoable && step.Undo != nil && concerns(*step) {
			steps, e.undoable[step] = append(steps, step), false
		}
	}
	return steps
}

// takeForgettable returns a step for each entry whose work is all undone.
func (e *execution) takeForgettable(concerns func(Step) bool) (steps []*Step) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	for _, step := range e.steps {
		if step.Forget != nil && (e.started[step] || step.Begun) && concerns(*step) && !e.leftInPlace(step) {
			steps = append(steps,
				&Step{Node: step.Node, Description: "note it in the journal", Undo: step.Forget, Bookkeeping: true})
			step.Forget = nil
		}
	}
	return steps
}

// leftInPlace reports that an undo has failed on the first step's node, or that one of its steps from there on stays.
func (e *execution) leftInPlace(first *Step) bool {
	steps := e.byNode[first.Node]
	if first.Node == WholeCluster {
		steps = e.steps
	}
	from := slices.Index(steps, first)
	for i, step := range steps {
		if e.stuck[step] || i >= from && e.started[step] && step.stays() {
			return true
		}
	}
	return false
}

func (e *execution) undo(ctx context.Context, steps []*Step) (failures error) {
	barred := map[string]bool{}
	for _, step := range slices.Backward(steps) {
		if barred[step.Node] {
			continue
		}
		if err := e.MayAct(ctx); err != nil {
			e.mark(e.stuck, steps...)
			return errors.Join(failures, err)
		}
		if err := e.undoStep(ctx, *step); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", step, err))
			barred[step.Node] = step.Barrier
			e.mark(e.stuck, step)
		} else {
			e.mark(e.undone, step)
		}
	}
	return failures
}

func (e *execution) mark(set map[*Step]bool, steps ...*Step) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	for _, step := range steps {
		set[step] = true
	}
}

func (e *execution) undoStep(ctx context.Context, step Step) error {
	ctx, cancel := retry.Within(ctx, undoTimeout)
	defer cancel()
	return Show(ctx, e.Progress, Task{
		Node: step.Node, Description: `roll back "` + step.Description + `"`, Bookkeeping: step.Bookkeeping,
	}, step.Undo)
}

func (s *Step) stays() bool {
	if s.Stays != nil {
		return s.Stays()
	}
	return s.Commit
}
