package operation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Outlasts a guard, since a node that was cut off can be reached only after it has put itself back.
const undoTimeout = 15 * time.Minute

func (e *execution) drop(node string) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.dropped[node] = true
}

func (e *execution) fail(ctx context.Context, cause error, concerns func(Step) bool) {
	e.mutex.Lock()
	e.failure.Cause = errors.Join(e.failure.Cause, cause)
	var steps []Step
	for _, step := range e.steps {
		undoable := e.undoable[step]
		if step.Pending != nil {
			undoable = step.Pending()
		}
		if undoable && step.Undo != nil && concerns(*step) {
			steps, e.undoable[step] = append(steps, *step), false
		}
	}
	e.mutex.Unlock()

	err := e.undo(context.WithoutCancel(ctx), steps)

	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.failure.UndoError = errors.Join(e.failure.UndoError, err)
}

func (e *execution) undo(ctx context.Context, steps []Step) (failures error) {
	stuck := map[string]bool{}
	for _, step := range slices.Backward(steps) {
		if stuck[step.Node] {
			continue
		}
		if err := e.MayAct(ctx); err != nil {
			return errors.Join(failures, err)
		}
		if err := e.undoStep(ctx, step); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", step, err))
			stuck[step.Node] = step.Barrier
		}
	}
	return failures
}

func (e *execution) undoStep(ctx context.Context, step Step) error {
	ctx, cancel := context.WithTimeout(ctx, undoTimeout)
	defer cancel()
	end := e.Progress.Begin("undo " + step.String())
	if err := step.Undo(ctx); err != nil {
		end(Failed)
		return err
	}
	end(Succeeded)
	return nil
}
