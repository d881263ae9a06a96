package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/rest"
)

// environment is what every command shares.
type environment struct {
	streams genericiooptions.IOStreams
	kube    *genericclioptions.ConfigFlags
	// command is the whole command that runs, without secrets.
	command string
	// clusterFlags are the flags that it lacks to reach the same cluster, each after a space.
	clusterFlags string
	// amendsContext means that flags say more than the kubeconfig's context does.
	amendsContext bool
	// connected is set once the cluster has answered.
	connected *rest.Config
}

func newRootCommand(streams genericiooptions.IOStreams) *cobra.Command {
	env := &environment{streams: streams, kube: genericclioptions.NewConfigFlags(true)}
	root := &cobra.Command{
		Use:           "kubectl-cpjoin",
		Short:         "Manage the control plane of a kubeadm cluster with only a kubeconfig",
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl cpjoin"},
		SilenceUsage:  true,
		SilenceErrors: true,
		Example: `  # Make a worker a control-plane node
  kubectl cpjoin node n2

  # Upgrade the whole cluster
  kubectl cpjoin upgrade apply v1.34.3`,
		PersistentPreRun: func(cmd *cobra.Command, args []string) {
			env.command, env.amendsContext = wholeCommand(cmd, args), amendsContext(cmd)
			env.clusterFlags = clusterFlags(cmd.Flags())
		},
	}
	root.CompletionOptions.DisableDefaultCmd = true
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.ErrOut)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})
	env.kube.AddFlags(root.PersistentFlags())
	addGroup(root, "Grow and shrink the control plane",
		newNodeCommand(env), newRemoveCommand(env), newEndpointCommand(env))
	addGroup(root, "Upgrade and maintain", newUpgradeCommand(env), newConfigCommand(env), newCertsCommand(env),
		newRebootCommand(env), newImagesCommand(env), newMigrateConfigCommand(env))
	addGroup(root, "Look", newStatusCommand(env), newEndpointsCommand(env), newHistoryCommand(env))
	addGroup(root, "Back up and recover", newEtcdCommand(env), newRescueCommand(env))
	root.AddCommand(newVersionCommand(env), newOptionsCommand())
	root.SetUsageFunc(printUsage)
	explainOutages(env, root)
	addCompletions(env, root)
	return root
}

func newCommandGroup(use, short string, commands ...*cobra.Command) *cobra.Command {
	var examples []string
	for _, cmd := range commands {
		first, _, _ := strings.Cut(cmd.Example, "\n\n")
		examples = append(examples, first)
	}
	group := &cobra.Command{
		Use: use, Short: short, Example: strings.Join(examples, "\n\n"), Args: cobra.NoArgs,
		// Without this, cobra answers a misspelt subcommand with the help and status 0.
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	group.AddCommand(commands...)
	return group
}
