package operation

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
)

type silent struct{}

func (silent) Begin(ctx context.Context, _ Task) (context.Context, func(Outcome)) {
	return ctx, func(Outcome) {}
}

// trace makes steps that note "name" when done and "-name" when undone, and fail where it says.
type trace struct {
	failing string

	mutex  sync.Mutex
	events []string
}

func (t *trace) step(name string) Step {
	note := func(event string) func(context.Context) error {
		return func(ctx context.Context) error {
			t.mutex.Lock()
			defer t.mutex.Unlock()
			t.events = append(t.events, event)
			if strings.Contains(t.failing+" ", " "+event+" ") {
				return errors.New("failed")
			}
			return ctx.Err()
		}
	}
	return Step{Node: name[:1], Description: name, Do: note(name), Undo: note("-" + name)}
}

func (t *trace) with(name string, change func(*Step)) Step {
	step := t.step(name)
	change(&step)
	return step
}

// opening notes "-name" when its entry is dropped.
func (t *trace) opening(name string) Step {
	return t.with(name, func(s *Step) { s.Forget, s.Undo = s.Undo, nil })
}

func stays(s *Step)   { s.Stays = func() bool { return true } }
func commit(s *Step)  { s.Commit = true }
func barrier(s *Step) { s.Barrier = true }
func begun(s *Step)   { s.Begun = true }
func done(s *Step)    { s.Done = func(context.Context) (bool, error) { return true, nil } }

func TestRun(t *testing.T) {
	for name, test := range map[string]struct {
		plan          func(*trace) Plan
		failing, want string
	}{
		"success": {func(t *trace) Plan { return Plan{InOrder(t.step("a1"), t.step("a2"))} }, "", "a1 a2"},
		"newest first, with the failed step": {
			func(t *trace) Plan { return Plan{InOrder(t.step("a1"), t.step("a2"), t.step("a3"))} }, " a2",
			"a1 a2 -a2 -a1",
		},
		"a commit keeps only its own node": {
			func(t *trace) Plan {
				return Plan{InOrder(t.step("a1"), t.step("b1")), InOrder(t.with("a2", commit)), InOrder(t.step("b2"))}
			}, " b2", "a1 b1 a2 b2 -b2 -b1",
		},
		"a preliminary step's failure lets the other lanes end, and stops the plan then": {
			func(t *trace) Plan {
				look := t.with("a1", func(s *Step) { s.Preliminary, s.Undo = true, nil })
				return Plan{
					{Limit: 1, Lanes: [][]Step{{look, t.step("a2")}, {t.with("b1", commit)}}}, InOrder(t.step("c1")),
				}
			}, " a1", "a1 b1",
		},
		"a failed undo goes on": {
			func(t *trace) Plan { return Plan{InOrder(t.step("a1"), t.step("a2"))} }, " a2 -a2", "a1 a2 -a2 -a1",
		},
		"but not past a barrier": {
			func(t *trace) Plan { return Plan{InOrder(t.step("a1"), t.step("b1"), t.with("a2", barrier))} }, " a2 -a2",
			"a1 b1 a2 -a2 -b1",
		},
		"an earlier run's steps are undone first": {
			func(t *trace) Plan { return Plan{InOrder(t.with("a1", begun), t.with("a2", begun))} }, " a1", "a1 -a2 -a1",
		},
		"what was done is skipped, and undone": {
			func(t *trace) Plan { return Plan{InOrder(t.with("a1", done), t.step("a2"))} }, " a2", "a2 -a2 -a1",
		},
		"an entry goes once all is undone": {
			func(t *trace) Plan {
				return Plan{InOrder(t.opening("a1"), t.opening("b1"), t.step("a2"), t.opening("c1"))}
			},
			" a2", "a1 b1 a2 -a2 -b1 -a1",
		},
		"an entry stays with a commit, a failed undo or a change that stays": {
			func(t *trace) Plan {
				return Plan{InOrder(t.opening("a1"), t.opening("b1"), t.opening("c1"), t.opening("d1"),
					t.with("a2", commit), t.step("b2"), t.with("c2", stays), t.step("d2"))}
			}, " d2 -b2", "a1 b1 c1 d1 a2 b2 c2 d2 -d2 -c2 -b2 -d1",
		},
		"a commit that the node has refused keeps no entry": {
			func(t *trace) Plan {
				refused := t.with("a2", commit)
				refused.Stays = func() bool { return false }
				return Plan{InOrder(t.opening("a1"), refused)}
			}, " a2", "a1 a2 -a1",
		},
		"a commit before an entry does not keep it": {
			func(t *trace) Plan { return Plan{InOrder(t.with("a1", commit), t.opening("a2"))} }, " a2", "a1 a2 -a2",
		},
		"the cluster's entry stays with any node's work": {
			func(t *trace) Plan {
				entry := t.opening("x1")
				entry.Node = WholeCluster
				return Plan{InOrder(entry, t.with("a1", commit), t.step("b1"))}
			}, " b1", "x1 a1 b1 -b1",
		},
		"independent lanes": {
			func(t *trace) Plan {
				return Plan{
					{Independent: true, Limit: 1, Lanes: [][]Step{{t.step("a1")}, {t.step("b1")}}},
					InOrder(t.step("a2"), t.step("b2")),
				}
			}, " a1", "a1 -a1 b1 b2",
		},
	} {
		t.Run(name, func(t *testing.T) {
			trace := &trace{failing: test.failing}
			err := runner{Progress: silent{}, MayAct: func(context.Context) error { return nil }}.Run(t.Context(),
				test.plan(trace))
			if got := strings.Join(trace.events, " "); got != test.want || (err == nil) != (test.failing == "") {
				t.Errorf("got %q and %v, want %q", got, err, test.want)
			}
		})
	}
}

func TestAnInterruptUndoesOnAFreshContext(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	trace := &trace{}
	plan := Plan{
		InOrder(trace.step("a1"), Step{Do: func(context.Context) error { interrupt(); return nil }}, trace.step("a2")),
	}
	var failure *Failure
	err := runner{Progress: silent{}, MayAct: func(context.Context) error { return nil }}.Run(ctx, plan)
	if got := strings.Join(trace.events, " "); got != "a1 -a1" || !errors.As(err, &failure) ||
		failure.UndoError != nil {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestALostLockNeitherActsNorUndoes(t *testing.T) {
	trace := &trace{}
	mayAct := func(context.Context) error {
		if len(trace.events) > 0 {
			return ErrLockLost
		}
		return nil
	}
	err := runner{Progress: silent{}, MayAct: mayAct}.Run(t.Context(), Plan{
		InOrder(trace.step("a1"), trace.step("a2")),
	})
	if got := strings.Join(trace.events, " "); got != "a1" || !errors.Is(err, ErrLockLost) {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestAStepsContextOutlastsItsStage(t *testing.T) {
	var first context.Context
	plan := Plan{
		InOrder(Step{Do: func(ctx context.Context) error { first = ctx; return nil }}),
		InOrder(Step{Do: func(context.Context) error { return first.Err() }}),
	}
	err := runner{Progress: silent{}, MayAct: func(context.Context) error { return nil }}.Run(t.Context(), plan)
	if err != nil || first.Err() == nil {
		t.Errorf("during the run: %v; after it: %v", err, first.Err())
	}
}

func TestBesideRunsWhateverTheLimit(t *testing.T) {
	// Neither step can end without the other.
	handshake := make(chan struct{})
	send := Step{Do: func(context.Context) error { handshake <- struct{}{}; return errors.New("beside failed") }}
	receive := Step{Do: func(context.Context) error { <-handshake; return nil }}
	plan := Plan{{Limit: 1, Lanes: [][]Step{{receive}}, Beside: []Step{send}}}
	err := runner{Progress: silent{}, MayAct: func(context.Context) error { return nil }}.Run(t.Context(), plan)
	if err == nil || !strings.Contains(err.Error(), "beside failed") || len(plan.Steps()) != 2 {
		t.Errorf("got %v, with %d steps", err, len(plan.Steps()))
	}
}

func TestOutcomesPerNode(t *testing.T) {
	steps := &trace{failing: " b2"}
	var told []string
	r := runner{
		Progress: silent{}, MayAct: func(context.Context) error { return nil },
		OnNode: func(node string, outcome Outcome) { told = append(told, node+" "+string(outcome)) },
	}
	err := r.Run(t.Context(), Plan{
		InOrder(steps.step("a1"), steps.step("b1"), steps.step("c1"), steps.with("a2", done)),
		InOrder(steps.step("b2"), steps.step("c2")),
	})
	// The run never came to the last step of c.
	if got := strings.Join(told, ", "); err == nil || got != "a done, b failed" {
		t.Errorf("got %q, %v", got, err)
	}
}
