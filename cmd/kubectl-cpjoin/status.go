package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/status"
)

const (
	statusTimeout     = 15 * time.Second
	deepStatusTimeout = time.Minute
	// A lock holder's sweep spares a read-only run's pods for this long.
	statusHelperLifetime = 5 * time.Minute
	statusCloseTimeout   = 15 * time.Second
)

type statusFlags struct {
	deep          bool
	image, output string
	ignoreChecks  []string
	timeout       time.Duration
}

// statusDocument is the format of -o json|yaml.
type statusDocument struct {
	documentHeader
	Error string `json:"error,omitempty"`
	*status.Report
}

func newStatusCommand(env *environment) *cobra.Command {
	var flags statusFlags
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the control plane's health, and what is wrong",
		Long: `Show each control-plane node, how many failures the cluster survives, any
operation that is under way or was interrupted, and what is wrong, with its fix.

By default it only reads, and says what your rights did not let it see. --deep
starts a helper pod on each control-plane node, to ask etcd and to read
manifests and certificates. It takes no lock.

Exit status: 0 if no finding blocks, 1 if one does, 2 if that could not be told.`,
		Example: `  kubectl cpjoin status
  kubectl cpjoin status --deep -o json`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return usageCouldNotTell(cmd, fmt.Errorf("status takes no arguments, but got %q", args[0]))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			if flags.deep && !cmd.Flags().Changed("timeout") {
				flags.timeout = deepStatusTimeout
			}
			return flags.run(cmd.Context(), env)
		},
	}
	cmd.Flags().BoolVar(&flags.deep, "deep", false,
		"Use helper pods to ask etcd, and to read each node's manifests and certificates")
	cmd.Flags().StringVar(&flags.image, "image", "",
		"Image for the helper pods of --deep: a pause image, or any that holds nsenter (default: "+
			"the cluster's pause image)")
	cmd.Flags().StringVarP(&flags.output, "output", "o", "", "Print the result as json or yaml")
	cmd.Flags().StringSliceVar(&flags.ignoreChecks, "ignore-checks", nil,
		"Blocking findings to leave out of the exit status, each NAME or NAME:NODE")
	cmd.Flags().DurationVar(&flags.timeout, "timeout", statusTimeout,
		"How long to wait for the cluster; with --deep the default is 1m")
	addIdleChangeFlags(cmd.Flags())
	cmd.SetFlagErrorFunc(usageCouldNotTell)
	return cmd
}

// addIdleChangeFlags lets a script pass the same flags to every command, also to one that changes nothing.
func addIdleChangeFlags(flags *pflag.FlagSet) {
	const usage = "Has no effect: this command changes nothing"
	flags.BoolP("yes", "y", false, usage)
	flags.VarPF(new(dryRunFlag), "dry-run", "", usage).NoOptDefVal = "true"
}

func (f *statusFlags) run(ctx context.Context, env *environment) error {
	if err := checkOutputAndTimeout(f.output, f.timeout); err != nil {
		return couldNotTell(err)
	}
	waivers, err := check.ParseWaivers(f.ignoreChecks)
	if err != nil {
		return couldNotTell(fmt.Errorf("--ignore-checks: %w", err))
	}
	report, err := f.observe(ctx, env, waivers)
	if f.output != "" {
		document := statusDocument{documentHeader: headerOf("Status"), Report: report}
		if err != nil {
			document.Error = err.Error()
		}
		err = errors.Join(err, printDocument(env.streams.Out, f.output, document))
	} else if report != nil {
		printStatus(env.streams.Out, report, time.Now())
	}
	switch {
	case err != nil:
		return couldNotTell(err)
	case report.Findings.Blocking() > 0:
		return exitError{code: 1}
	case report.Inconclusive:
		return couldNotTell(errors.New("too much could not be seen to tell whether the control plane is well"))
	}
	return nil
}

func (f *statusFlags) observe(
	ctx context.Context, env *environment, waivers check.Waivers,
) (report *status.Report, err error) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	ctx, cancel := context.WithTimeoutCause(ctx, f.timeout, timeoutError(f.timeout))
	defer cancel()
	client, config, err := env.connect(ctx)
	if err != nil {
		return nil, err
	}
	options := status.Options{Waivers: waivers}
	if f.deep {
		options.Helpers = host.NewPool(client, config, host.Options{
			Namespace: env.helperNamespace(), Image: f.image, Lifetime: statusHelperLifetime, ReadOnly: true,
		})
		defer func() {
			closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), statusCloseTimeout)
			defer cancel()
			err = errors.Join(err, options.Helpers.Close(closing))
		}()
	}
	return status.Observe(ctx, client, config, options)
}
