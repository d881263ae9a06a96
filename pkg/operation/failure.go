package operation

import (
	"fmt"
	"slices"
)

// Failure is a run that stopped.
type Failure struct {
	Cause error
	// UndoError is set if something could not be put back.
	UndoError error
	// Standings has the plan's nodes, in its order, by how the run has left them. WholeCluster stands for all else.
	Standings map[Standing][]string
	// Reached describes, by node, the last step that this run has finished there for good, if any.
	Reached map[string]string
}

func (f *Failure) Error() string {
	if f.UndoError != nil {
		return fmt.Sprintf("%v\nthe rollback failed too: %v", f.Cause, f.UndoError)
	}
	return f.Cause.Error()
}

func (f *Failure) Unwrap() error { return f.Cause }

// Standing is how a failed run has left a node.
type Standing int

// The standings.
const (
	Untouched Standing = iota
	RolledBack
	PartWay
	Finished
)

func (e *execution) standings() map[Standing][]string {
	standings := map[Standing][]string{}
	for _, step := range e.steps {
		if own := e.byNode[step.Node]; step == own[0] {
			standing := e.standing(own)
			standings[standing] = append(standings[standing], step.Node)
		}
	}
	return standings
}

func (e *execution) reached() map[string]string {
	reached := map[string]string{}
	for _, step := range e.steps {
		if e.finished[step] && !e.undone[step] && !step.Bookkeeping && step.stays() {
			reached[step.Node] = step.Description
		}
	}
	return reached
}

// standing judges by the steps of one node.
func (e *execution) standing(steps []*Step) Standing {
	some := func(matches func(*Step) bool) bool { return slices.ContainsFunc(steps, matches) }
	undone := some(func(s *Step) bool { return e.undone[s] })
	switch {
	case some(func(s *Step) bool { return e.stuck[s] }):
		return PartWay
	case !undone && !some(func(s *Step) bool { return !e.finished[s] }):
		return Finished
	case some(func(s *Step) bool { return e.started[s] && s.stays() }):
		return PartWay
	case undone:
		return RolledBack
	}
	return Untouched
}
