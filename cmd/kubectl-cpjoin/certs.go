package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cpjoin/cpjoin/pkg/certs"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

func newCertsCommand(env *environment) *cobra.Command {
	return newCommandGroup("certs", "See when the control plane's certificates expire, and renew them",
		newCertsCheckCommand(env), newCertsRenewCommand(env))
}

// certsFlags are shared by check and renew.
type certsFlags struct {
	changeFlags
	choice nodeChoiceFlags
}

func (f *certsFlags) addChoiceFlags(flags *pflag.FlagSet, verb string) {
	f.choice.addTo(flags, verb)
	flags.Lookup("nodes").Usage = verb + " only these nodes (default: the control-plane nodes)"
}

// runWith runs a proposal that needs to know the user.
func (f *certsFlags) runWith(ctx context.Context, env *environment, kind string,
	propose func(context.Context, *operation.Session, certs.Workstation) (*operation.Proposal, error),
) error {
	workstation, unreadable := env.workstation()
	return f.run(ctx, env, change{
		kind: kind,
		propose: func(ctx context.Context, session *operation.Session) (*operation.Proposal, error) {
			if unreadable != nil {
				return nil, fmt.Errorf("reading the kubeconfig: %w", unreadable)
			}
			return propose(ctx, session, workstation)
		},
	})
}

func (e *environment) workstation() (certs.Workstation, error) {
	config, err := e.kube.ToRESTConfig()
	if err != nil {
		return certs.Workstation{}, err
	}
	raw, err := e.kube.ToRawKubeConfigLoader().RawConfig()
	if err != nil {
		return certs.Workstation{}, err
	}
	return certs.NewWorkstation(config, cmp.Or(*e.kube.Context, raw.CurrentContext))
}

type certsCheckFlags struct {
	certsFlags
	days int
}

func newCertsCheckCommand(env *environment) *cobra.Command {
	var flags certsCheckFlags
	flags.dryRun = true
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Show when each certificate expires, on disk and as served",
		Long: `Show when each control-plane node's certificates expire, on disk and as its API
server and etcd serve them, and when your own client certificate does. It takes
no lock, and only starts helper pods.

Exit status: 0 if all is well, 1 if a certificate is due, is not in use or lacks
a configured name, 2 if something could not be seen.`,
		Example: `  kubectl cpjoin certs check
  kubectl cpjoin certs check --days 90 -o json`,
		Args: func(cmd *cobra.Command, args []string) error {
			if err := cobra.NoArgs(cmd, args); err != nil {
				return usageCouldNotTell(cmd, err)
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return flags.check(cmd, env) },
	}
	flags.addLookingFlags(cmd.Flags())
	addIdleChangeFlags(cmd.Flags())
	flags.addChoiceFlags(cmd.Flags(), "Check")
	cmd.Flags().IntVar(&flags.days, "days", 30, "Report the certificates that expire within this many days")
	cmd.SetFlagErrorFunc(usageCouldNotTell)
	return cmd
}

func (f *certsCheckFlags) check(cmd *cobra.Command, env *environment) error {
	const century = 36500
	if f.days < 0 || f.days > century {
		return couldNotTell(fmt.Errorf("--days must be from 0 to %d", century))
	}
	names, selector, err := f.choice.chosen(cmd.Flags(), "check")
	if err != nil {
		return couldNotTell(err)
	}
	var findings check.Findings
	err = f.runWith(cmd.Context(), env, "CertificateCheck",
		func(
			ctx context.Context, session *operation.Session, workstation certs.Workstation,
		) (*operation.Proposal, error) {
			proposal, err := certs.Check(ctx, session,
				certs.Options{Selection: cluster.Selection{Nodes: names, Selector: selector}, Workstation: workstation},
				time.Duration(f.days)*24*time.Hour)
			if err == nil {
				findings = proposal.Findings
			}
			return proposal, err
		})
	switch {
	case err == nil:
		return nil
	case !errors.Is(err, errBlocked):
		return couldNotTell(err)
	case findings == nil || certs.Incomplete(findings):
		return couldNotTell(errors.New("not every certificate could be seen"))
	}
	return exitError{code: 1}
}
