package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
)

func newMigrateConfigCommand(env *environment) *cobra.Command {
	files := fileMigration{streams: env.streams}
	cmd := &cobra.Command{
		Use:   "migrate-config -f FILE",
		Short: "Migrate kubeadm configuration to v1beta4, keeping comments and layout",
		Long: `Migrate kubeadm configuration from v1beta1, v1beta2 or v1beta3 to v1beta4.

Lines that need no change stay as they are, and nothing is defaulted. Files need no cluster,
network or kubeadm. The exit status is 1 if --check finds something to change, and 2 on an error.`,
		Example: `  # Print the migrated file
  kubectl cpjoin migrate-config -f kubeadm.yaml

  # Review, then rewrite, every kubeadm file in a directory
  kubectl cpjoin migrate-config -f clusters/ --diff
  kubectl cpjoin migrate-config -f clusters/ --in-place

  # Fail a CI job on anything old, unknown or misplaced
  kubectl cpjoin migrate-config -f . --check --strict`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return migrationFailed(fmt.Errorf("unexpected argument %q; put -f before each file", args[0]))
			}
			return nil
		},
		RunE: func(*cobra.Command, []string) error {
			if len(files.paths) == 0 {
				return migrationFailed(errors.New("-f is required"))
			}
			return files.run()
		},
	}
	// A mistyped flag must not look like the status 1 of --check.
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return migrationFailed(cmd.Parent().FlagErrorFunc()(cmd, err))
	})
	files.addFlags(cmd)
	return cmd
}

func migrationFailed(err error) error { return exitError{code: 2, err: err} }
