package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/upgrade"
)

func newUpgradeDiffCommand(env *environment) *cobra.Command {
	flags := upgradeFlags{changeFlags: changeFlags{dryRun: true}}
	cmd := &cobra.Command{
		Use:   "diff VERSION",
		Short: "Show how the manifests and the kubelet's config would change",
		Long: `Show, for every control-plane node, how the four manifests and the kubelet's
config would change, as the target's kubeadm renders them with that node's
patches. It only starts helper pods.

Exit status: 0 if nothing differs, 1 if something does, 2 if that could not be
told.`,
		Example: `  kubectl cpjoin upgrade diff v1.34.3
  kubectl cpjoin upgrade diff v1.34.3 --config cluster.yaml --patches ./patches`,
		RunE: func(cmd *cobra.Command, args []string) error {
			options, err := flags.options(env, cmd.Flags(), args, true)
			if err != nil {
				return couldNotTell(err)
			}
			options.NoDrain = true
			return flags.diff(cmd.Context(), env, "UpgradeDiff", options,
				func(ctx context.Context, session *operation.Session) (*operation.Proposal, []string, error) {
					proposal, found, err := upgrade.Diff(ctx, session, options)
					if err != nil {
						return nil, nil, err
					}
					return proposal, found.Texts(flags.verbose), nil
				})
		},
	}
	flags.addLookingFlags(cmd.Flags())
	flags.addFileFlags(cmd.Flags())
	cmd.SetFlagErrorFunc(usageCouldNotTell)
	return cmd
}
