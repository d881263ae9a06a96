package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/reboot"
)

const rebootRunTimeout = 24 * time.Hour

type rebootFlags struct {
	changeFlags
	rollout  rolloutFlags
	snapshot snapshotFlags
	selector string
	all      bool
	// parsed holds the flags that need no more than a look.
	parsed reboot.Options
}

func newRebootCommand(env *environment) *cobra.Command {
	var flags rebootFlags
	cmd := &cobra.Command{
		Use:   "reboot (NAME... | -l SELECTOR | --all)",
		Short: "Drain and reboot nodes, optionally after a script",
		Long: `Drain each node, reboot it, wait for a new boot and a healthy node, and uncordon
it.

It first shows that each node would come back, then shows the plan and asks.
Control-plane nodes go one at a time, etcd's leader last, and the workers in
batches. If it stops, run it again to finish.`,
		Example: `  # The nodes whose systems ask for it
  kubectl cpjoin reboot --all --if-required

  # Update the operating system, on a quarter of the workers at a time
  kubectl cpjoin reboot --all --run ./update.sh --max-unavailable 25%`,
		RunE: func(cmd *cobra.Command, args []string) error {
			options, err := flags.options(env, cmd.Flags(), args)
			if err != nil {
				return err
			}
			return flags.run(cmd.Context(), env, change{
				kind: "Reboot", permissions: reboot.Permissions(options),
				propose: func(ctx context.Context, session *operation.Session) (*operation.Proposal, error) {
					return reboot.Propose(ctx, session, options)
				},
			})
		},
	}
	flags.addTo(cmd.Flags())
	flags.timeout, cmd.Flags().Lookup("timeout").DefValue = rebootRunTimeout, rebootRunTimeout.String()
	flags.snapshot.addTo(cmd.Flags())
	flags.rollout.addTo(cmd.Flags())
	flags.rollout.addDrainFlags(cmd.Flags(), "a node's pods go down with it")
	cmd.Flags().StringVarP(&flags.selector, "selector", "l", "", "Reboot the nodes with these labels")
	cmd.Flags().BoolVar(&flags.all, "all", false, "Reboot every node")
	cmd.Flags().BoolVar(&flags.parsed.IfRequired, "if-required", false,
		"Take only the nodes that ask for a reboot, by /var/run/reboot-required or needs-restarting")
	cmd.Flags().DurationVar(&flags.parsed.Patience, "reboot-timeout", 15*time.Minute,
		"How long one node may take to come back")
	return cmd
}

func (f *rebootFlags) options(env *environment, flags *pflag.FlagSet, args []string) (reboot.Options, error) {
	options := f.parsed
	options.ReadOnly, options.Hooks = f.dryRun, f.rollout.commands(env, &f.changeFlags)
	options.MaxUnavailable, options.Drain, options.NoDrain = f.rollout.slots(), f.rollout.drain, f.rollout.noDrain
	err := cmp.Or(f.rollout.validate(flags), refuseEmpty(flags, "selector"))
	switch ways := filter.Where([]bool{len(args) > 0, f.selector != "", f.all}, func(used bool) bool { return used }); {
	case err != nil:
	case len(ways) != 1:
		err = errors.New("choose the nodes in one way: by their names, with --selector, or with --all")
	case options.Patience <= 0:
		err = errors.New("--reboot-timeout must be a positive duration, such as 15m")
	case len(args) > 0:
		options.Nodes, err = nodeNames(args)
	case !f.all:
		if options.Selector, err = labels.Parse(f.selector); err != nil {
			err = fmt.Errorf("--selector: %w", err)
		}
	}
	if err != nil {
		return options, err
	}
	if options.Script, err = f.rollout.readScript(&f.changeFlags); err != nil {
		return options, err
	}
	options.SnapshotPath, err = f.snapshot.path(env)
	return options, err
}
