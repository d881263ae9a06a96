package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cpjoin/cpjoin/pkg/certs"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

type certsRenewFlags struct {
	certsFlags
	snapshot       snapshotFlags
	kubeconfig     string
	kubeconfigOnly bool
}

func newCertsRenewCommand(env *environment) *cobra.Command {
	var flags certsRenewFlags
	cmd := &cobra.Command{
		Use:   "renew",
		Short: "Renew the control plane's certificates, one node at a time",
		Long: `Have kubeadm renew each control-plane node's certificates, and restart its
components on them.

It checks everything first, shows the plan and asks. The nodes restart one at a
time, and each rolls back by itself unless it comes back healthy. If it stops,
run it again to finish.`,
		Example: `  # Every control-plane node, and your own client certificate
  kubectl cpjoin certs renew --write-kubeconfig ~/.kube/config

  # Only your own, with no restart
  kubectl cpjoin certs renew --kubeconfig-only --write-kubeconfig ~/.kube/config`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options, err := flags.options(env, cmd.Flags())
			if err != nil {
				return err
			}
			return flags.runWith(cmd.Context(), env, "CertificateRenewal",
				func(
					ctx context.Context, session *operation.Session, workstation certs.Workstation,
				) (*operation.Proposal, error) {
					options.Workstation = workstation
					return certs.Renew(ctx, session, options)
				})
		},
	}
	flags.addTo(cmd.Flags())
	flags.addChoiceFlags(cmd.Flags(), "Renew")
	flags.snapshot.addTo(cmd.Flags())
	cmd.Flags().StringVar(&flags.kubeconfig, "write-kubeconfig", "",
		"Renew your own client certificate too, and save it in this kubeconfig, whose other entries stay")
	cmd.Flags().BoolVar(&flags.kubeconfigOnly, "kubeconfig-only", false,
		"Renew nothing on the nodes, and restart nothing")
	return cmd
}

func (f *certsRenewFlags) options(env *environment, flags *pflag.FlagSet) (options certs.RenewOptions, err error) {
	options.KubeconfigOnly, options.ReadOnly = f.kubeconfigOnly, f.dryRun
	options.Nodes, options.Selector, err = f.choice.chosen(flags, "renew")
	if err != nil {
		return options, err
	}
	if flags.Changed("write-kubeconfig") {
		options.Kubeconfig, err = kubeconfigFile(f.kubeconfig)
		if err != nil {
			return options, fmt.Errorf("--write-kubeconfig: %w", err)
		}
	} else if f.kubeconfigOnly {
		return options, errors.New("--kubeconfig-only needs --write-kubeconfig FILE")
	}
	if !f.kubeconfigOnly {
		options.SnapshotPath, err = f.snapshot.path(env)
	}
	return options, err
}

func kubeconfigFile(path string) (*certs.KubeconfigFile, error) {
	if path == "" || path == "-" {
		return nil, errors.New("name a file; a key is never printed")
	}
	file := &certs.KubeconfigFile{
		Path: path, Replace: func(content []byte) error { return replacePrivately(realPath(path), content) },
	}
	if err := file.Check(); err != nil {
		return nil, err
	}
	if err := writable(filepath.Dir(realPath(path))); err != nil {
		return nil, fmt.Errorf("%s cannot be written: %w", path, err)
	}
	return file, nil
}

// replacePrivately writes a file whole or not at all, with mode 0600. One that exists keeps its owner.
func replacePrivately(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	temporary, err := os.CreateTemp(filepath.Dir(path), ".cpjoin-*")
	if err != nil {
		return err
	}
	defer os.Remove(temporary.Name())
	if info, missing := os.Stat(path); missing == nil {
		err = copyOwnership(temporary, path, info)
	}
	// Before the key is in it, since a copied ACL may let others read.
	err = errors.Join(err, temporary.Chmod(0o600))
	if err == nil {
		_, err = temporary.Write(content)
	}
	if err := errors.Join(err, temporary.Sync(), temporary.Close()); err != nil {
		return fmt.Errorf("%s is left as it was: %w", path, err)
	}
	return os.Rename(temporary.Name(), path)
}
