package operation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
)

// runner carries out plans.
type runner struct {
	Progress Progress
	// MayAct is asked before every step and every undo. It fails once another run owns the cluster.
	MayAct func(context.Context) error
	// OnNode, if set, is told when a step has Failed on a node, and when a node's last step has Succeeded.
	OnNode func(node string, outcome Outcome)
}

// RunLocally carries out a plan with no session, for a cluster whose API is down.
func RunLocally(ctx context.Context, progress Progress, plan Plan) error {
	return runner{Progress: progress, MayAct: func(context.Context) error { return nil }}.Run(ctx, plan)
}

type execution struct {
	runner
	stop context.CancelCauseFunc

	mutex sync.Mutex
	// steps is the whole plan, and undoable says which of them a failure must undo.
	steps    []*Step
	undoable map[*Step]bool
	// byNode has each node's steps, in the plan's order.
	byNode  map[string][]*Step
	dropped map[string]bool
	// heldBack has the failures of the present stage's preliminary steps.
	heldBack []error
	// started has the steps that this run has begun, finished those that have succeeded, undone those whose Undo has,
	// and stuck those whose Undo has failed.
	started, finished, undone, stuck map[*Step]bool
	positions                        map[turn]string
	failure                          Failure
	// batch is the present stage's, if it has one.
	batch *Batch
}

// Run carries out the plan. When a step fails or ctx ends, it undoes what is not committed, newest
// first, on a fresh deadline, and returns a *Failure.
func (r runner) Run(ctx context.Context, plan Plan) error {
	run := &execution{
		runner: r, undoable: map[*Step]bool{}, dropped: map[string]bool{}, started: map[*Step]bool{},
		finished: map[*Step]bool{}, undone: map[*Step]bool{}, stuck: map[*Step]bool{}, byNode: map[string][]*Step{},
	}
	for _, stage := range plan {
		for _, lane := range stage.allLanes() {
			for i := range lane {
				run.steps = append(run.steps, &lane[i])
				run.byNode[lane[i].Node] = append(run.byNode[lane[i].Node], &lane[i])
				run.undoable[&lane[i]] = lane[i].Begun
			}
		}
	}
	run.positions = positions(run.steps)
	// Every step gets this one context, so what a step leaves running, such as a guard's heartbeat, outlasts its stage.
	ctx, run.stop = context.WithCancelCause(ctx)
	defer run.stop(nil)
	for _, stage := range plan {
		if err := run.stage(ctx, stage); err != nil {
			run.fail(ctx, err, func(Step) bool { return true })
			break
		}
	}
	if run.failure.Cause == nil {
		return nil
	}
	run.failure.Standings, run.failure.Reached = run.standings(), run.reached()
	return &run.failure
}

// stage runs a stage's lanes side by side. It returns the first failure, rather than that of a lane which it cut short.
func (e *execution) stage(ctx context.Context, stage Stage) error {
	var limited, beside errgroup.Group
	limited.SetLimit(cmp.Or(stage.Limit, -1))
	failures := make(chan error, len(stage.Lanes)+1)
	if e.batch = nil; len(stage.Lanes) > stage.AtOnce() {
		e.batch = &Batch{Total: len(stage.Lanes)}
	}
	run := func(lane []Step, ended func()) func() error {
		return func() error {
			// After the stop, so that no other lane takes the place of one that has failed.
			defer ended()
			if err := e.lane(ctx, lane, stage.Independent); err != nil {
				failures <- err
				e.stop(err)
			}
			return nil
		}
	}
	beside.Go(run(stage.Beside, func() {}))
	var refusal error
	for i, lane := range stage.Lanes {
		ended := func() {}
		if stage.Admit != nil {
			ended, refusal = stage.Admit(ctx, i)
		}
		if refusal != nil {
			break
		}
		limited.Go(run(lane, func() {
			if ended(); e.batch != nil {
				e.batch.Ended.Add(1)
			}
		}))
	}
	err := errors.Join(limited.Wait(), beside.Wait(), refusal)
	close(failures)
	return errors.Join(cmp.Or(<-failures, err), joinFirst(e.heldBack))
}

// joinFirst joins as many errors as one would read, and counts the rest.
func joinFirst(failures []error) error {
	const shown = 10
	if len(failures) <= shown {
		return errors.Join(failures...)
	}
	return errors.Join(errors.Join(failures[:shown]...), fmt.Errorf("and %d more", len(failures)-shown))
}

func (e *execution) lane(ctx context.Context, lane []Step, independent bool) error {
	for i, step := range lane {
		err := e.step(ctx, &lane[i])
		if err == nil {
			continue
		}
		if step.Preliminary && ctx.Err() == nil {
			e.holdBack(err)
			break
		}
		if !independent || ctx.Err() != nil {
			return err
		}
		e.drop(step.Node)
		e.fail(ctx, err, func(other Step) bool { return other.Node == step.Node })
		break
	}
	return nil
}

func (e *execution) holdBack(cause error) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.heldBack = append(e.heldBack, cause)
}

func (e *execution) step(ctx context.Context, step *Step) error {
	if step.Await != nil {
		if err := step.Await(ctx); err != nil {
			return err
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err := e.MayAct(ctx); err != nil {
		return err
	}
	if !e.start(step) {
		return nil
	}
	ctx, end := e.Progress.Begin(ctx, Task{
		Node: step.Node, Description: step.Description, Position: e.positions[turn{step.Round, step.Node}],
		Bookkeeping: step.Bookkeeping, Batch: e.batch,
	})
	outcome, err := perform(ctx, *step)
	end(outcome)
	if err == nil {
		e.mark(e.finished, step)
	}
	e.tell(step, outcome)
	if cause := context.Cause(ctx); err != nil && cause != nil && !errors.Is(err, cause) {
		err = fmt.Errorf("%w (%w)", err, cause)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", step, err)
	}
	return nil
}

// tell passes on what a step's outcome means for its node.
func (e *execution) tell(step *Step, outcome Outcome) {
	own := e.byNode[step.Node]
	switch {
	case e.OnNode == nil || step.Node == "":
	case outcome == Failed:
		e.OnNode(step.Node, Failed)
	case step == own[len(own)-1]:
		e.OnNode(step.Node, Succeeded)
	}
}

func perform(ctx context.Context, step Step) (Outcome, error) {
	if step.Done != nil {
		if done, err := step.Done(ctx); err != nil {
			return Failed, err
		} else if done {
			return Skipped, nil
		}
	}
	if err := step.Do(ctx); err != nil {
		return Failed, err
	}
	return Succeeded, nil
}

// start records the step for undo, unless its node has been dropped from the plan.
func (e *execution) start(step *Step) bool {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	switch {
	case step.Node != "" && e.dropped[step.Node]:
		return false
	case step.Commit:
		own := e.byNode[step.Node]
		for _, earlier := range own[:slices.Index(own, step)] {
			e.undoable[earlier] = false
		}
	default:
		e.undoable[step] = true
	}
	e.started[step] = true
	return true
}
