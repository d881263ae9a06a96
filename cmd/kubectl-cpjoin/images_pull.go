package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/images"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/screen"
)

type imagesPullFlags struct {
	imagesFlags
	selection images.Selection
	selector  string
	parallel  int
}

// imagesPullDetails is the details of an ImagePull.
type imagesPullDetails struct {
	images.Listing
	Nodes []images.NodeResult `json:"nodes"`
}

func newImagesPullCommand(env *environment) *cobra.Command {
	var flags imagesPullFlags
	cmd := &cobra.Command{
		Use:   "pull [VERSION]",
		Short: "Pull the images on the nodes that need them",
		Long: `Pull the images of the cluster's version, or of another, on many nodes at once.
Control-plane nodes get them all, and workers get kube-proxy, CoreDNS and pause.
Each node's kubelet does the pulling, so its registry mirrors and credentials
apply. Nothing is restarted.`,
		Example: `  # Ahead of an upgrade
  kubectl cpjoin images pull 1.34.3

  # Only on the control plane, with kubeadm sent from this workstation
  kubectl cpjoin images pull 1.34.3 --control-plane-only --binaries ./v1.34.3`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if flags.parallel < 1 {
				return fmt.Errorf("--parallel must be at least 1, not %d", flags.parallel)
			}
			// An unset shell variable must not choose every node.
			if cmd.Flags().Changed("selector") && strings.TrimSpace(flags.selector) == "" {
				return errors.New("--selector is empty; leave it out to pull on every node")
			}
			flags.selection.Selector, err = labels.Parse(flags.selector)
			if err != nil {
				return fmt.Errorf("--selector must be a label selector, such as zone=a: %w", err)
			}
			if cmd.Flags().Changed("nodes") {
				flags.selection.Nodes, err = nodeNames(flags.selection.Nodes)
				if err != nil {
					return fmt.Errorf("--nodes: %w", err)
				}
			}
			return flags.run(cmd.Context(), env, args, "ImagePull", func(ctx context.Context, run *imagesRun) error {
				return run.onCluster(ctx, func(ctx context.Context, s *operation.Session, state *cluster.State) error {
					return flags.pull(ctx, run, s, state)
				})
			})
		},
	}
	flags.addTo(cmd.Flags())
	cmd.Flags().StringSliceVar(&flags.selection.Nodes, "nodes", nil, "Pull only on these nodes")
	cmd.Flags().StringVarP(&flags.selector, "selector", "l", "", "Pull only on the nodes with these labels")
	cmd.Flags().BoolVar(&flags.selection.ControlPlaneOnly, "control-plane-only", false,
		"Pull only on the control-plane nodes")
	cmd.Flags().IntVar(&flags.parallel, "parallel", 10, "How many nodes pull at once")
	return cmd
}

func (f *imagesPullFlags) pull(
	ctx context.Context, run *imagesRun, session *operation.Session, state *cluster.State,
) error {
	if err := state.AddWorkers(ctx, session.Client); err != nil {
		return err
	}
	targets, err := f.selection.Targets(state)
	if err != nil {
		return err
	}
	listing, findings, err := images.ListOnCluster(ctx, session, state, run.request)
	if !run.accept(listing, findings, err) {
		return err
	}
	needed, err := images.WithoutSkippedAddOns(ctx, session.Client, listing.Images)
	if err != nil {
		return err
	}
	results, findings, err := images.Pull(ctx, session, needed, targets, f.parallel)
	run.result.Findings = append(run.result.Findings, findings...)
	run.result.Details = imagesPullDetails{listing, results}
	run.result.Conclusion = func() []string { return describePulls(results) }
	if err == nil && findings.Blocking() > 0 {
		return fmt.Errorf("some images are still missing, because of %s",
			screen.Blocking(findings))
	}
	return err
}

func describePulls(results []images.NodeResult) []string {
	var lines []string
	for _, result := range results {
		line := fmt.Sprintf("%s has %d of %s",
			result.Name, len(result.Present), operation.Plural(len(result.Present)+len(result.Missing), "image"))
		if result.Skipped != "" {
			line = fmt.Sprintf("%s was skipped: %s", result.Name, result.Skipped)
		}
		lines = append(lines, line)
	}
	return lines
}
