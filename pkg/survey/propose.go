package survey

import (
	"context"
	"errors"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/operation"
)

// Verb is what a command adds to a survey.
type Verb struct {
	// Phases run in order, until one ends with a finding that blocks or with leftovers to settle.
	Phases []Phase
	// Reviews are phases that run after Phases, for as long as there are no leftovers and none returns ErrEnough.
	// A finding does not stop them, so that the user sees all findings at once.
	Reviews []Phase
	// Describe fills in the proposal's details, summary and conclusion, however far the survey got.
	Describe func(*operation.Proposal)
	// Plan returns the steps, and is called only if nothing blocks. It is nil for a command that only looks.
	Plan func() operation.Plan
	// Again surveys anew, once the leftovers are settled.
	Again func(context.Context) (*operation.Proposal, error)
}

// ErrEnough ends a survey early, and is no failure. The findings say why.
var ErrEnough = errors.New("the survey cannot go on")

// Propose runs a verb's survey, and proposes its plan or the settling of an interrupted run.
func (s *Survey) Propose(ctx context.Context, verb Verb) (*operation.Proposal, error) {
	if err := s.gather(ctx, verb); err != nil && !errors.Is(err, ErrEnough) {
		s.close(ctx)
		return nil, err
	}
	proposal := &operation.Proposal{Close: func() { s.close(ctx) }}
	if verb.Plan != nil && !s.Blocked() && !s.Leftovers.Any() {
		proposal.Plan = verb.Plan()
	}
	verb.Describe(proposal)
	proposal.Findings = s.Findings()
	if verb.Plan != nil && !s.Blocked() && s.Leftovers.Any() {
		s.Leftovers.Propose(proposal, verb.Again)
	}
	return proposal, nil
}

func (s *Survey) gather(ctx context.Context, verb Verb) error {
	if s.Blocked() {
		return ErrEnough
	}
	for i, phase := range slices.Concat(verb.Phases, verb.Reviews) {
		if err := phase(ctx); err != nil {
			return err
		}
		if i < len(verb.Phases) && s.Blocked() || verb.Plan != nil && s.Leftovers.Any() {
			return ErrEnough
		}
	}
	return nil
}
