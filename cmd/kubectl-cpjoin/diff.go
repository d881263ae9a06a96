package main

import (
	"context"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/upgrade"
)

// diff runs a command that only compares, and prints its unified diffs. It exits 1 if there are any.
func (f *changeFlags) diff(ctx context.Context, env *environment, kind string, options upgrade.Options,
	compare func(context.Context, *operation.Session) (*operation.Proposal, []string, error),
) error {
	differs, change := false, upgradeChange(env, kind, options)
	change.propose = func(ctx context.Context, session *operation.Session) (*operation.Proposal, error) {
		proposal, diffs, err := compare(ctx, session)
		if err == nil {
			differs, proposal.Conclusion = proposal.Differs, func() []string {
				return diffLines(diffs, showsEffects(env.streams.Out))
			}
		}
		return proposal, err
	}
	if err := f.run(ctx, env, change); err != nil {
		return couldNotTell(err)
	} else if differs {
		return exitError{code: 1}
	}
	return nil
}

// diffColours are ANSI codes by a line's first character.
var diffColours = map[byte]string{'-': "31", '+': "32", '@': "36"}

func diffLines(diffs []string, coloured bool) []string {
	const headerLines, bold = 2, "1"
	var lines []string
	for _, diff := range diffs {
		for i, line := range strings.Split(strings.TrimSuffix(diff, "\n"), "\n") {
			colour := diffColours[(line + " ")[0]]
			if i < headerLines {
				colour = bold
			}
			if coloured && colour != "" {
				line = "\x1b[" + colour + "m" + line + "\x1b[0m"
			}
			lines = append(lines, line)
		}
	}
	return lines
}
