package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/upgrade"
)

func newUpgradeCommand(env *environment) *cobra.Command {
	return newCommandGroup("upgrade", "Upgrade the cluster, or go back to an earlier patch release",
		newUpgradePlanCommand(env), newUpgradeDiffCommand(env), newUpgradePrepareCommand(env),
		newUpgradeApplyCommand(env))
}

func newUpgradeApplyCommand(env *environment) *cobra.Command {
	var flags upgradeFlags
	cmd := &cobra.Command{
		Use:   "apply VERSION",
		Short: "Take the cluster to a version, node by node",
		Long: `Take the control plane and the workers to a Kubernetes version, through each
minor on the way.

It checks everything first, shows the plan and asks. Each node restarts once per
minor, and once more if etcd needs a patch release first. It rolls back by
itself unless it comes back healthy. If it stops, run it again to finish. An
earlier patch release of the same minor is accepted too.`,
		Example: `  # Upgrade everything
  kubectl cpjoin upgrade apply v1.34.3

  # The control plane today, and the workers later, a quarter at a time
  kubectl cpjoin upgrade apply v1.34.3 --control-plane-only
  kubectl cpjoin upgrade apply v1.34.3 --max-unavailable 25%

  # Without internet access, and with a health gate between nodes
  kubectl cpjoin upgrade apply v1.34.3 --binaries ./v1.34.3 --after-node ./smoke-test`,
		RunE: func(cmd *cobra.Command, args []string) error {
			options, err := flags.options(env, cmd.Flags(), args, true)
			if err != nil {
				return err
			}
			return flags.run(cmd.Context(), env, upgradeChange(env, "Upgrade", options))
		},
	}
	flags.addTo(cmd.Flags())
	flags.addFileFlags(cmd.Flags())
	flags.addRolloutFlags(cmd.Flags())
	return cmd
}

func upgradeChange(env *environment, kind string, options upgrade.Options) change {
	return change{
		kind:        kind,
		permissions: upgrade.Permissions(env.helperNamespace(), options),
		propose: func(ctx context.Context, session *operation.Session) (*operation.Proposal, error) {
			return upgrade.Propose(ctx, session, options)
		},
	}
}

func newUpgradePlanCommand(env *environment) *cobra.Command {
	flags := upgradeFlags{changeFlags: changeFlags{dryRun: true}}
	cmd := &cobra.Command{
		Use:   "plan [VERSION]",
		Short: "Check an upgrade, and show its plan",
		Long: `Show each node's versions and the plan of an upgrade, and find beforehand what
would hurt. It starts helper pods and may pull images, and changes nothing else.
Without VERSION it takes the latest release of the next minor.

Exit status: 0 if the upgrade can go ahead, 1 if a finding blocks it, 2 if that
could not be told.`,
		Example: `  kubectl cpjoin upgrade plan
  kubectl cpjoin upgrade plan v1.34.3 -o json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			options, err := flags.options(env, cmd.Flags(), args, false)
			if err == nil {
				err = flags.run(cmd.Context(), env, withVerdict(cmd, env, upgradeChange(env, "UpgradePlan", options)))
			}
			if err != nil && !errors.Is(err, errBlocked) {
				return couldNotTell(err)
			}
			return err
		},
	}
	flags.addLookingFlags(cmd.Flags())
	flags.addFileFlags(cmd.Flags())
	flags.addRolloutFlags(cmd.Flags())
	cmd.SetFlagErrorFunc(usageCouldNotTell)
	return cmd
}

// withVerdict ends a plan that nothing blocks with the command that carries it out.
func withVerdict(cmd *cobra.Command, env *environment, planning change) change {
	propose := planning.propose
	planning.propose = func(ctx context.Context, session *operation.Session) (*operation.Proposal, error) {
		proposal, err := propose(ctx, session)
		if err != nil || proposal.Findings.Blocking() > 0 {
			return proposal, err
		}
		verdict := []string{"Nothing to upgrade."}
		if result, _ := proposal.Details.(*upgrade.Result); result != nil && len(proposal.Plan.Steps()) > 0 {
			flags := strings.TrimPrefix(wholeCommand(cmd, nil), cmd.CommandPath())
			verdict = []string{
				"Ready to upgrade. Run:", "  kubectl cpjoin upgrade apply " + result.To + flags + env.clusterFlags,
			}
			if strings.Contains(flags, hiddenValue) {
				verdict = append(verdict, "Put your own values in place of "+hiddenValue+".")
			}
			if len(proposal.Findings) > 0 {
				verdict[0] = "Ready to upgrade, once you have read the warnings. Run:"
			}
		}
		conclusion := proposal.Conclusion
		proposal.Conclusion = func() []string { return append(conclusion(), verdict...) }
		return proposal, nil
	}
	return planning
}

func couldNotTell(err error) error { return exitError{code: 2, err: err} }

func usageCouldNotTell(cmd *cobra.Command, err error) error {
	return couldNotTell(cmd.Root().FlagErrorFunc()(cmd, err))
}
