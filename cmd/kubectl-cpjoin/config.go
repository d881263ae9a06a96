package main

import (
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/upgrade"
)

func newConfigCommand(env *environment) *cobra.Command {
	return newCommandGroup("config", "See and change the configuration of a running cluster",
		newConfigViewCommand(env), newConfigDiffCommand(env), newConfigApplyCommand(env), newConfigEditCommand(env))
}

func newConfigViewCommand(env *environment) *cobra.Command {
	flags := configFlags{changeFlags: changeFlags{dryRun: true}}
	cmd := &cobra.Command{
		Use:   "view",
		Short: "Print the stored configuration, and name each node's hand edits",
		Long: `Print the cluster's ClusterConfiguration, KubeletConfiguration and
KubeProxyConfiguration, as one file that "config apply" takes. Comments name
each node's hand edits, with the extraArgs or the patch that would keep them. It
takes no lock, and only starts helper pods.`,
		Example: `  kubectl cpjoin config view > cluster.yaml`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options, err := flags.options(env, cmd.Flags())
			if err != nil {
				return err
			}
			view, err := flags.view(cmd.Context(), env, options)
			if err == nil && flags.output == "" {
				_, err = io.WriteString(env.streams.Out, view.File())
			}
			return err
		},
	}
	flags.addLookingFlags(cmd.Flags())
	flags.addNodeFlags(cmd.Flags(), "Look at")
	return cmd
}

func (f *changeFlags) view(
	ctx context.Context, env *environment, options upgrade.Options,
) (view *upgrade.Configuration, err error) {
	err = f.run(ctx, env, change{
		kind: "Configuration", permissions: upgrade.Permissions(env.helperNamespace(), options),
		propose: func(ctx context.Context, session *operation.Session) (proposal *operation.Proposal, err error) {
			proposal, view, err = upgrade.View(ctx, session, options)
			return proposal, err
		},
	})
	if err == nil && view == nil {
		err = errors.New("the cluster stores no configuration of kubeadm's")
	}
	return view, err
}

func newConfigDiffCommand(env *environment) *cobra.Command {
	flags := configFlags{changeFlags: changeFlags{dryRun: true}}
	cmd := &cobra.Command{
		Use:   "diff",
		Short: "Show what a configuration would change, or where nodes have drifted",
		Long: `Show every object and every node's file that "config apply" would change, once
for nodes that are alike. With no -f, --patches or --file, show where the nodes
have drifted from the stored configuration. It takes no lock, and only starts
helper pods.

Exit status: 0 if nothing differs, 1 if something does, 2 if that could not be
told.`,
		Example: `  kubectl cpjoin config diff -f cluster.yaml`,
		Args: func(cmd *cobra.Command, args []string) error {
			if err := cobra.NoArgs(cmd, args); err != nil {
				return usageCouldNotTell(cmd, err)
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			options, err := flags.options(env, cmd.Flags())
			if err != nil {
				return couldNotTell(err)
			}
			return flags.diff(cmd.Context(), env, "ConfigurationDiff", options,
				func(ctx context.Context, session *operation.Session) (*operation.Proposal, []string, error) {
					proposal, found, err := upgrade.DiffConfig(ctx, session, options)
					if err != nil {
						return nil, nil, err
					}
					var diffs []string
					for _, change := range found.Changes {
						diffs = append(diffs, change.Diff)
					}
					return proposal, diffs, nil
				})
		},
	}
	flags.addLookingFlags(cmd.Flags())
	flags.addNodeFlags(cmd.Flags(), "Compare")
	flags.addInputFlags(cmd.Flags(), true)
	cmd.SetFlagErrorFunc(usageCouldNotTell)
	return cmd
}

func newConfigApplyCommand(env *environment) *cobra.Command {
	var flags configFlags
	cmd := &cobra.Command{
		Use:   "apply",
		Short: "Change the configuration, restarting only what differs",
		Long: `Bring the nodes and the add-ons to a configuration, and then store it. With no
-f, --patches or --file, bring the nodes back to the stored one. It needs no
binaries and no network.

It checks everything first, shows the changes and asks. Control-plane nodes go
one at a time and workers in batches, and a node that does not come back healthy
rolls back by itself. If it stops, run it again to finish.`,
		Example: `  # With an audit policy that the configuration names and mounts
  kubectl cpjoin config apply -f cluster.yaml --file policy.yaml:/etc/kubernetes/audit/policy.yaml

  # Rotate the key of encryption at rest
  kubectl cpjoin config apply --file new-key.yaml:/etc/kubernetes/encryption/config.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options, err := flags.options(env, cmd.Flags())
			if err != nil {
				return err
			}
			return flags.run(cmd.Context(), env, upgradeChange(env, "ConfigurationChange", options))
		},
	}
	flags.addApplyFlags(cmd.Flags(), true)
	return cmd
}
