package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/cpjoin/cpjoin/pkg/defrag"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// etcdTimeout allows for a database of several GB.
const etcdTimeout = 2 * time.Hour

func newEtcdCommand(env *environment) *cobra.Command {
	return newCommandGroup("etcd", "Back up and defragment etcd",
		newSnapshotCommand(env), newSnapshotsCommand(env), newDefragCommand(env))
}

func newDefragCommand(env *environment) *cobra.Command {
	var (
		flags    changeFlags
		snapshot snapshotFlags
	)
	cmd := &cobra.Command{
		Use:   "defrag",
		Short: "Give the free space in etcd's files back, one member at a time",
		Long: `Defragment each member that has space to win, the leader last. A member serves
nothing meanwhile, so unless its database is small, its node's API server is
stopped for that time, and another takes its clients.`,
		Example: `  kubectl cpjoin etcd defrag`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			path, err := snapshot.path(env)
			if err != nil {
				return err
			}
			return flags.run(cmd.Context(), env, change{
				kind: "Defragmentation",
				propose: func(ctx context.Context, session *operation.Session) (*operation.Proposal, error) {
					return defrag.Propose(ctx, session, defrag.Options{SnapshotPath: path})
				},
			})
		},
	}
	flags.addTo(cmd.Flags())
	flags.timeout, cmd.Flags().Lookup("timeout").DefValue = etcdTimeout, etcdTimeout.String()
	snapshot.addTo(cmd.Flags())
	return cmd
}
