package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/upgrade"
)

func newUpgradeDiffCommand(env *environment) *cobra.Command {
	flags := upgradeFlags{changeFlags: changeFlags{dryRun: true}}
	cmd := &cobra.Command{
		Use:   "diff VERSION",
		Short: "Show how the manifests and the kubelet's config would change",
		Long: `Show, for every control-plane node, how the four manifests and the kubelet's config would change,
as the target's kubeadm renders them with that node's patches. It changes nothing.

Exit status: 0 if nothing differs, 1 if something does, 2 if that could not be told.`,
		Example: `  kubectl cpjoin upgrade diff v1.34.3
  kubectl cpjoin upgrade diff v1.34.3 --config cluster.yaml --patches ./patches`,
		RunE: func(cmd *cobra.Command, args []string) error {
			options, err := flags.options(env, cmd.Flags(), args, true)
			if err != nil {
				return couldNotTell(err)
			}
			options.NoDrain = true
			differs, change := false, upgradeChange(env, "UpgradeDiff", options)
			change.propose = func(ctx context.Context, session *operation.Session) (*operation.Proposal, error) {
				proposal, diffs, err := upgrade.Diff(ctx, session, options)
				if err == nil {
					differs, proposal.Conclusion = proposal.Differs, func() []string {
						return diffLines(diffs.Diffs, showsEffects(env.streams.Out))
					}
				}
				return proposal, err
			}
			if err := flags.run(cmd.Context(), env, change); err != nil {
				return couldNotTell(err)
			} else if differs {
				return exitError{code: 1}
			}
			return nil
		},
	}
	flags.addLookingFlags(cmd.Flags())
	flags.addFileFlags(cmd.Flags())
	cmd.SetFlagErrorFunc(usageCouldNotTell)
	return cmd
}

// diffColours are ANSI codes by a line's first character.
var diffColours = map[byte]string{'-': "31", '+': "32", '@': "36"}

func diffLines(diffs []upgrade.FileDiff, coloured bool) []string {
	const headerLines, bold = 2, "1"
	var lines []string
	for _, file := range diffs {
		for i, line := range strings.Split(strings.TrimSuffix(file.Diff, "\n"), "\n") {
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
