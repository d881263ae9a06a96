package main

import (
	"context"

	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/screen"
	"github.com/cpjoin/cpjoin/pkg/upgrade"
)

// diff runs a command that only compares, and prints its unified diffs. It exits 1 if there are any.
func (f *changeFlags) diff(ctx context.Context, env *environment, kind string, options upgrade.Options,
	compare func(context.Context, *operation.Session) (*operation.Proposal, []string, error),
) error {
	var shown []string
	differs, change := false, upgradeChange(env, kind, options)
	change.propose = func(ctx context.Context, session *operation.Session) (*operation.Proposal, error) {
		proposal, diffs, err := compare(ctx, session)
		if err == nil {
			differs, shown, proposal.Conclusion = proposal.Differs, diffs, nil
		}
		return proposal, err
	}
	err := f.run(ctx, env, change)
	if f.output == "" {
		screen.Of(env.streams.Out).Diffs(shown...)
	}
	if err != nil {
		return couldNotTell(err)
	} else if differs {
		return exitError{code: 1}
	}
	return nil
}
