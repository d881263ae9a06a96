package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/kubectl/pkg/cmd/util/editor"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/upgrade"
)

func newConfigEditCommand(env *environment) *cobra.Command {
	var flags configFlags
	cmd := &cobra.Command{
		Use:   "edit",
		Short: "Open the configuration in your editor, and apply the result",
		Long: `Open what "config view" prints in $KUBE_EDITOR or $EDITOR, and apply the result
as "config apply" does. Unless that succeeds, your edits are kept in a file,
which "config apply -f" takes.`,
		Example: `  KUBE_EDITOR=nano kubectl cpjoin config edit`,
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return flags.edit(cmd.Context(), env, cmd.Flags()) },
	}
	flags.addApplyFlags(cmd.Flags(), false)
	return cmd
}

func (f *configFlags) edit(ctx context.Context, env *environment, flags *pflag.FlagSet) error {
	options, err := f.options(env, flags)
	if err == nil {
		err = checkOutputAndTimeout(f.output, f.timeout)
	}
	if err != nil {
		return err
	}
	looking := changeFlags{dryRun: true, image: f.image, ignoreChecks: f.ignoreChecks, timeout: f.timeout}
	view, err := looking.view(ctx, env, upgrade.Options{
		KeepVersions: true, NoDrain: true, ReadOnly: true, Parallel: options.Parallel, Selection: options.Selection,
	})
	if err != nil {
		return err
	}
	name, err := saveForEditing(view.File())
	if err != nil {
		return err
	}
	err = editor.NewDefaultEditor([]string{"KUBE_EDITOR", "EDITOR"}).Launch(name)
	edited, _ := os.ReadFile(name) // one that cannot be read is reported below
	if string(edited) == view.File() && (err != nil || len(options.Files)+len(options.Patches) == 0) {
		if err == nil {
			fmt.Fprintln(env.streams.ErrOut, "Edit cancelled, no changes made.")
		}
		return errors.Join(err, os.Remove(name))
	}

	// What was deleted in the editor is meant to go.
	f.ignoreChecks = append(f.ignoreChecks, string(check.ConfigOmits))
	env.command = strings.Replace(env.command, "config edit", "config apply -f "+kubeadm.ShellWord(name), 1) +
		" --ignore-checks " + string(check.ConfigOmits)
	if err == nil {
		options.Config, err = readDocuments(env, name)
	}
	if err == nil {
		options.Base = &view.Documents
		err = f.run(ctx, env, upgradeChange(env, "ConfigurationChange", options))
	}
	if err == nil && !f.dryRun {
		return os.Remove(name)
	}
	fmt.Fprintf(env.streams.ErrOut, "Your edits are in %s. To apply them:\n  %s%s\n", name,
		strings.NewReplacer(" --dry-run", "", " --yes", "").Replace(env.command), clusterFlags(flags))
	return err
}

// saveForEditing avoids the temporary directory, since a run that is interrupted needs the file to finish.
func saveForEditing(text string) (string, error) {
	home, err := os.UserHomeDir()
	dir := filepath.Join(home, ".kube", "cpjoin", "edits")
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return "", fmt.Errorf("there is no place for the file to edit; use `config view` and `config apply`: %w", err)
	}
	file, err := os.CreateTemp(dir, "config-*.yaml")
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(text)
	return file.Name(), errors.Join(err, file.Close())
}
