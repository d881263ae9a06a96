package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/upgrade"
)

func newUpgradePrepareCommand(env *environment) *cobra.Command {
	flags := upgradeFlags{snapshot: snapshotFlags{skip: true}}
	cmd := &cobra.Command{
		Use:   "prepare VERSION",
		Short: "Deliver a version's binaries and images ahead of the upgrade",
		Long: `Put on every node the binaries and the images that an upgrade to VERSION needs,
and restart nothing.

From then on, plan, diff and apply only verify the binaries' checksums. The
binaries stay in /var/lib/cpjoin/prepared until the node is upgraded, or is
prepared for another version.`,
		Example: `  # The day before, and then in the maintenance window
  kubectl cpjoin upgrade prepare v1.34.3 --binaries ./v1.34.3 --parallel 20
  kubectl cpjoin upgrade apply v1.34.3 --binaries ./v1.34.3`,
		RunE: func(cmd *cobra.Command, args []string) error {
			options, err := flags.options(env, cmd.Flags(), args, true)
			if err != nil {
				return err
			}
			options.NoDrain = true
			// It needs the rights of a look, since it changes no object.
			looking := options
			looking.ReadOnly = true
			return flags.run(cmd.Context(), env, change{
				kind:        "UpgradePreparation",
				permissions: upgrade.Permissions(env.helperNamespace(), looking),
				propose: func(ctx context.Context, session *operation.Session) (*operation.Proposal, error) {
					return upgrade.Prepare(ctx, session, options)
				},
			})
		},
	}
	flags.addTo(cmd.Flags())
	flags.addFileFlags(cmd.Flags())
	flags.addRouteFlags(cmd.Flags())
	return cmd
}
