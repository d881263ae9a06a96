package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/remove"
)

func newRemoveCommand(env *environment) *cobra.Command {
	var (
		flags    changeFlags
		snapshot snapshotFlags
		options  remove.Options
	)
	cmd := &cobra.Command{
		Use:   "remove NAME",
		Short: "Take a node out of the control plane",
		Long: `Demote a control-plane node to a worker, in place, with its workloads running.

A node that is not Ready, or whose Node is gone, counts as dead: its etcd member
and its traces in the cluster are removed, and its disk is left as it is. The
command refuses whatever would cost etcd its quorum or clients their way to the
API.`,
		Example: `  # Make n3 a worker
  kubectl cpjoin remove n3

  # Write off a machine that has died
  kubectl cpjoin remove n2 --delete-node`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New(
					"name exactly one node, so that each removal is checked against the cluster that is left")
			}
			names, err := nodeNames(args)
			if err != nil {
				return err
			}
			options.Name = names[0]
			options.SnapshotPath, err = snapshot.path(env)
			if err != nil {
				return err
			}
			return flags.run(cmd.Context(), env, change{
				kind: "Removal", permissions: remove.Permissions(options),
				propose: func(ctx context.Context, session *operation.Session) (*operation.Proposal, error) {
					return remove.Propose(ctx, session, options)
				},
			})
		},
	}
	flags.addTo(cmd.Flags())
	snapshot.addTo(cmd.Flags())
	cmd.Flags().BoolVar(&options.DeleteNode, "delete-node", false, "Delete the Node of a dead machine too")
	return cmd
}
