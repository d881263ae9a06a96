package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func newMigrateConfigCommand(env *environment) *cobra.Command {
	files := fileMigration{streams: env.streams}
	var live liveMigration
	fileFlags, liveFlags := pflag.NewFlagSet("files", pflag.ContinueOnError),
		pflag.NewFlagSet("live", pflag.ContinueOnError)
	files.addFlags(fileFlags)
	live.addFlags(liveFlags)
	cmd := &cobra.Command{
		Use:   "migrate-config [-f FILE]",
		Short: "Migrate kubeadm configuration to v1beta4",
		Long: `Migrate kubeadm configuration from v1beta1, v1beta2 or v1beta3 to v1beta4.

With -f it migrates files, and needs no cluster, network or kubeadm. That
includes templates, and documents in another file's block strings or
here-documents. Lines that need no change stay as they are, and nothing is
defaulted. v1beta4 needs kubeadm 1.31, so --in-place leaves a file that pins an
older version. The exit status is 1 if --check finds something old, and 2 on an
error or if a file is left.

Without -f it migrates the cluster: the kubeadm-config ConfigMap, each node's
CRI socket, and the endpoint annotations of the static pods. It shows every diff
and asks. No workload restarts. The exit status is 1 on a failure or if a node
is left; the same command then carries on.`,
		Example: `  # Print the migrated file
  kubectl cpjoin migrate-config -f kubeadm.yaml

  # Review, then rewrite, every kubeadm file in a directory
  kubectl cpjoin migrate-config -f clusters/ --diff
  kubectl cpjoin migrate-config -f clusters/ --in-place

  # Fail a CI job on anything old, unknown or misplaced
  kubectl cpjoin migrate-config -f . --check --strict

  # Review, then migrate, the cluster
  kubectl cpjoin migrate-config --dry-run
  kubectl cpjoin migrate-config

  # Try one worker first
  kubectl cpjoin migrate-config --nodes n4`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return couldNotTell(fmt.Errorf(
					"unexpected argument %q; put -f before each file, or --nodes before the nodes", args[0]))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch forFiles, forCluster := firstGiven(fileFlags), firstGiven(liveFlags); {
			case forFiles == "":
				return live.migrate(cmd.Context(), env, liveFlags)
			case len(files.paths) == 0:
				return couldNotTell(fmt.Errorf(
					"--%s is for files, so -f is required; to review the cluster's migration, use --dry-run", forFiles))
			case forCluster != "":
				return couldNotTell(fmt.Errorf(
					"--%s is for a live cluster, and cannot be used with -f; to review files, use --diff", forCluster))
			}
			return files.run()
		},
	}
	// A mistyped flag must not look like the status 1 of --check.
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return couldNotTell(cmd.Parent().FlagErrorFunc()(cmd, err))
	})
	cmd.Flags().AddFlagSet(fileFlags)
	cmd.Flags().AddFlagSet(liveFlags)
	return cmd
}

// firstGiven names one of the flags that are on the command line, or returns "".
func firstGiven(flags *pflag.FlagSet) (name string) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && name == "" {
			name = flag.Name
		}
	})
	return name
}
