package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/images"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

func newImagesListCommand(env *environment) *cobra.Command {
	var flags imagesFlags
	cmd := &cobra.Command{
		Use:   "list [VERSION]",
		Short: "List the images of the cluster's version, or of another",
		Long: `List the images that kubeadm uses, one a line, honouring imageRepository and the
overrides for etcd and CoreDNS. VERSION is a release such as 1.34.3, or a minor
such as 1.34 for its newest.

On a cluster, that version's own kubeadm is asked, on a control-plane node. With
--config no cluster is used: a kubeadm of that version on this workstation is
asked, or else the tags of etcd, CoreDNS and pause come from a table in cpjoin.
Standard error says which. If neither has the very release, it fails.`,
		Example: `  # What an upgrade to 1.34.3 will need
  kubectl cpjoin images list 1.34.3

  # What a configuration needs, with no cluster
  kubectl cpjoin images list --config kubeadm.yaml`,
		RunE: func(cmd *cobra.Command, args []string) error {
			return flags.run(cmd.Context(), env, args, "ImageList", listImages)
		},
	}
	flags.addTo(cmd.Flags())
	return cmd
}

func listImages(ctx context.Context, run *imagesRun) error {
	show := func(listing images.Listing, findings check.Findings, err error) error {
		if run.accept(listing, findings, err) {
			run.result.Details, run.result.Conclusion = listing, listing.Images.All
		}
		return err
	}
	request := run.request
	switch {
	case request.Settings == nil:
		return run.onCluster(ctx, func(ctx context.Context, session *operation.Session, state *cluster.State) error {
			return show(images.ListOnCluster(ctx, session, state, request))
		})
	case request.Version == "":
		return errors.New("--config has no kubernetesVersion: give a VERSION, as in v1.34.3")
	}
	request.Settings.KubernetesVersion = request.Version
	return show(images.ListOffline(ctx, *request.Settings, request.Source.Dir))
}
