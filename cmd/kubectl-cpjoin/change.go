package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/retry"
	"github.com/cpjoin/cpjoin/pkg/screen"
)

var (
	errBlocked = errors.New("nothing was changed")
	errStopped = errors.New("nothing more was changed")
)

const helperImageUsage = "Image for the helper pods: a pause image, or any that holds nsenter " +
	"(default: the cluster's pause image)"

// changeFlags are shared by every command that changes a cluster.
type changeFlags struct {
	yes, dryRun, takeOver bool
	verbose               bool
	image, output         string
	ignoreChecks          []string
	timeout               time.Duration

	// progress shows the steps as they run. It is set once the run has begun.
	progress *screen.Progress
}

func (f *changeFlags) addTo(flags *pflag.FlagSet) {
	flags.BoolVarP(&f.yes, "yes", "y", false, "Go ahead without asking")
	flags.Var((*dryRunFlag)(&f.dryRun), "dry-run", "Stop after the checks and the plan")
	flags.Lookup("dry-run").NoOptDefVal = "true"
	flags.BoolVar(&f.takeOver, "take-over", false,
		"Take the lock from a run on another workstation that you know is dead")
	f.addLookingFlags(flags)
}

// addLookingFlags adds those that also suit a command that changes nothing.
func (f *changeFlags) addLookingFlags(flags *pflag.FlagSet) {
	flags.StringVar(&f.image, "image", "", helperImageUsage)
	flags.StringVarP(&f.output, "output", "o", "", "Print the result as json or yaml")
	f.addVerboseFlag(flags)
	flags.StringSliceVar(&f.ignoreChecks, "ignore-checks", nil,
		"Blocking findings to go on despite, each NAME or NAME:NODE")
	flags.DurationVar(&f.timeout, "timeout", time.Hour,
		"How long the checks, and then the steps, may take before the run stops")
}

func (f *changeFlags) addVerboseFlag(flags *pflag.FlagSet) {
	flags.BoolVar(&f.verbose, "verbose", false, "Show every step and every node")
}

// startProgress returns a context that ends at an interrupt.
func (f *changeFlags) startProgress(ctx context.Context, env *environment) (_ context.Context, stop func()) {
	f.progress = screen.Of(env.streams.ErrOut).Progress()
	f.progress.Verbose = f.verbose
	return untilInterrupted(ctx, f.progress)
}

// change is one command's part in the common flow: observe, check, plan, confirm, act.
type change struct {
	// kind names the result in -o json|yaml.
	kind        string
	permissions []cluster.Permission
	propose     func(context.Context, *operation.Session) (*operation.Proposal, error)
}

func checkOutput(output string) error {
	if !slices.Contains([]string{"", "json", "yaml"}, output) {
		return fmt.Errorf("--output must be json or yaml, not %q", output)
	}
	return nil
}

func checkOutputAndTimeout(output string, timeout time.Duration) error {
	if err := checkOutput(output); err != nil {
		return err
	}
	if timeout <= 0 {
		return errors.New("--timeout must be a positive duration, such as 15m")
	}
	return nil
}

func (f *changeFlags) run(ctx context.Context, env *environment, change change) error {
	if err := checkOutputAndTimeout(f.output, f.timeout); err != nil {
		return err
	}
	waivers, err := check.ParseWaivers(f.ignoreChecks)
	if err != nil {
		return fmt.Errorf("--ignore-checks: %w", err)
	}
	ctx, stop := f.startProgress(ctx, env)
	defer stop()
	report := &report{kind: change.kind, proposal: &operation.Proposal{}, outcome: outcomeFailed}
	err = f.carryOut(ctx, env, change, report, operation.SessionOptions{
		Command: env.command, TakeOver: f.takeOver, Waivers: waivers, Progress: f.progress,
		Helpers: host.Options{
			Namespace: env.helperNamespace(), Image: f.image, Lifetime: 2*f.timeout + 30*time.Minute,
			ReadOnly: f.dryRun,
		},
	})
	// Under an alarm not even the lock or a helper pod can be made, so etcd is never asked directly.
	if alarm := retry.EtcdAlarm(err); alarm != "" && report.proposal.Plan == nil {
		report.proposal.Findings = check.Alarm(alarm)
		err = f.review(env, report)
	}
	return errors.Join(f.explain(env, report, err), report.printResult(env.streams.Out, f.output, err))
}

func (f *changeFlags) carryOut(
	ctx context.Context, env *environment, change change, report *report, options operation.SessionOptions,
) (err error) {
	client, config, err := env.connect(ctx)
	if err != nil {
		return err
	}
	report.cluster = env.describeCluster(config)
	missing, err := cluster.MissingPermissions(ctx, client,
		slices.Concat(operation.Permissions(options.Helpers.Namespace), change.permissions))
	if err != nil {
		return err
	}
	if len(missing) > 0 {
		report.proposal.Findings = options.Waivers.Apply(check.MissingPermissions(missing))
		return f.review(env, report)
	}
	session, ctx, err := operation.Open(ctx, client, config, options)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			session.Fail()
		}
		err = errors.Join(err, session.Close(ctx))
	}()

	propose := func(ctx context.Context) (*operation.Proposal, error) { return change.propose(ctx, session) }
	return f.followProposals(ctx, env, report, propose, session.Run)
}

type (
	proposer = func(context.Context) (*operation.Proposal, error)
	runner   = func(context.Context, *operation.Proposal) error
)

// followProposals carries out a proposal, and each that it leads to.
func (f *changeFlags) followProposals(
	ctx context.Context, env *environment, report *report, propose proposer, run runner,
) error {
	for {
		if err := f.proposeAndAct(ctx, env, report, propose, run); err != nil ||
			report.outcome != outcomeSucceeded {
			return err
		}
		propose = report.proposal.Next
		if propose == nil {
			return nil
		}
		report.outcome = outcomeFailed
	}
}

func (f *changeFlags) proposeAndAct(
	ctx context.Context, env *environment, report *report, propose proposer, run runner,
) error {
	checking, cancel := f.withTimeout(ctx)
	defer cancel()
	proposal, err := propose(checking)
	if err != nil {
		return cmp.Or(context.Cause(checking), err)
	}
	report.done = append(report.done, report.proposal.Plan.Steps()...)
	report.proposal = proposal
	if proposal.Close != nil {
		defer proposal.Close()
	}
	if err := f.review(env, report); err != nil || report.outcome != outcomePlanned || f.dryRun {
		return err
	}
	if !f.yes {
		if err := confirm(ctx, env.streams, report.untouched().Error()); err != nil {
			return err
		}
	}
	acting, cancel := f.withTimeout(ctx)
	defer cancel()
	report.outcome = outcomeFailed
	if err := run(acting, proposal); err != nil {
		return err
	}
	report.outcome = outcomeSucceeded
	return nil
}

// review shows the plan and the findings. They are a dry run's result, and otherwise part of the dialogue.
func (f *changeFlags) review(env *environment, report *report) error {
	out := env.streams.ErrOut
	if f.dryRun && f.output == "" {
		out = env.streams.Out
	}
	screen.Of(out).Plan(screen.Review{Proposal: report.proposal, Cluster: report.cluster, Verbose: f.verbose},
		screen.Of(env.streams.ErrOut))
	switch {
	case report.proposal.Findings.Blocking() > 0:
		report.outcome = outcomeBlocked
		return fmt.Errorf("%w, because of %s", report.untouched(), screen.Blocking(report.proposal.Findings))
	case len(report.proposal.Plan.Steps()) == 0 && !report.proposal.Differs:
		report.outcome = outcomeUnchanged
	default:
		report.outcome = outcomePlanned
	}
	return nil
}

func (f *changeFlags) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, f.timeout, timeoutError(f.timeout))
}
