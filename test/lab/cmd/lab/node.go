//go:build linux

package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cpjoin/cpjoin/test/lab"
)

// nodeAction is given the arguments after the node's number.
type nodeAction func(ctx context.Context, cluster *lab.Cluster, n int, args []string) error

func nodeCommands() []*cobra.Command {
	on := nodeCommand("on N COMMAND...", "Run a command on a node", cobra.MinimumNArgs(2),
		func(ctx context.Context, cluster *lab.Cluster, n int, argv []string) error {
			return become(cluster.Node(n).Command(ctx, argv...))
		})
	on.Flags().SetInterspersed(false)
	return []*cobra.Command{
		on,
		joinCommand(),
		{
			Use: "follow-reboots", Short: "Start each node again that reboots itself, until interrupted",
			Args: cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error {
				cluster, err := lab.Attach()
				if err != nil {
					return err
				}
				return cluster.FollowReboots(cmd.Context())
			},
		},
		nodeCommand("host N", "Boot a node, and leave it unjoined", cobra.ExactArgs(1),
			func(ctx context.Context, cluster *lab.Cluster, n int, _ []string) error {
				_, err := cluster.Boot(ctx, n)
				return err
			}),
		nodeCommand("load N ARCHIVE...", "Import image archives on a node", cobra.MinimumNArgs(2),
			func(ctx context.Context, cluster *lab.Cluster, n int, archives []string) error {
				return cluster.Node(n).LoadImages(ctx, archives...)
			}),
		nodeCommand("install N VERSION [PROGRAM...]", "Give a node another version's images, and those of its programs",
			cobra.MinimumNArgs(2),
			func(ctx context.Context, cluster *lab.Cluster, n int, args []string) error {
				return cluster.Node(n).InstallVersion(ctx, args[0], args[1:]...)
			}),
		nodeCommand("certify N", "Give a node the external CA's files for a control-plane join", cobra.ExactArgs(1),
			func(ctx context.Context, cluster *lab.Cluster, n int, _ []string) error {
				return cluster.PlaceExternalCAFiles(ctx, n)
			}),
		nodeCommand("kill N", "Power a node off", cobra.ExactArgs(1),
			func(ctx context.Context, cluster *lab.Cluster, n int, _ []string) error {
				return cluster.Node(n).PowerOff(ctx)
			}),
		nodeCommand("start N", "Power a node on", cobra.ExactArgs(1),
			func(ctx context.Context, cluster *lab.Cluster, n int, _ []string) error {
				return cluster.Node(n).PowerOn(ctx)
			}),
	}
}

func joinCommand() *cobra.Command {
	var controlPlane bool
	cmd := nodeCommand("join N", "Boot a node and join it with plain kubeadm", cobra.ExactArgs(1),
		func(ctx context.Context, cluster *lab.Cluster, n int, _ []string) error {
			join := cluster.JoinWorker
			if controlPlane {
				join = cluster.JoinControlPlane
			}
			_, err := join(ctx, n)
			return err
		})
	cmd.Flags().BoolVar(&controlPlane, "control-plane", false, "join as a control-plane node")
	return cmd
}

func nodeCommand(use, short string, args cobra.PositionalArgs, action nodeAction) *cobra.Command {
	return &cobra.Command{
		Use:   use,
		Short: short,
		Args:  args,
		RunE: func(cmd *cobra.Command, args []string) error {
			n, err := strconv.Atoi(strings.TrimPrefix(args[0], "n"))
			if err != nil || n < 1 || n > lab.MaxNodes {
				return fmt.Errorf("%q is not a node: give a number from 1 to %d", args[0], lab.MaxNodes)
			}
			cluster, err := lab.Attach()
			if err != nil {
				return err
			}
			return action(cmd.Context(), cluster, n, args[1:])
		},
	}
}
