package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/rescue"
)

func (f *rescueFlags) rescue(ctx context.Context, env *environment) error {
	if f.announce {
		return rescue.Announce(ctx)
	}
	klog.SetLogger(logr.Discard())
	waivers, err := check.ParseWaivers(f.ignoreChecks)
	if err != nil {
		return fmt.Errorf("--ignore-checks: %w", err)
	}
	ctx, stop := f.startProgress(ctx, env)
	defer stop()
	run, err := rescue.Open(rescue.Options{
		Stop: f.stop, Snapshot: f.snapshot, PKI: f.pki, NodeName: f.nodeName, Address: f.address, ReadOnly: f.dryRun,
		Waivers: waivers,
	}, f.progress)
	if err != nil {
		return err
	}
	report := &report{kind: "Rescue", cluster: "this machine", proposal: &operation.Proposal{}, outcome: outcomeFailed}
	err = f.followProposals(ctx, env, report, run.Propose,
		func(ctx context.Context, proposal *operation.Proposal) error {
			return operation.RunLocally(ctx, f.progress, proposal.Plan)
		})
	// The last look is only there to find nothing more.
	if report.outcome == outcomeUnchanged && len(report.done) > 0 {
		report.outcome = outcomeSucceeded
	}
	return errors.Join(f.explain(env, report, err), run.Close(), report.printResult(env.streams.Out, f.output, err))
}
