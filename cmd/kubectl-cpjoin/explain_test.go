package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/outage"
	"github.com/cpjoin/cpjoin/pkg/screen"
	"github.com/cpjoin/cpjoin/test/golden"
)

// renewalPlan restarts three nodes in turn. On n2, the restart and its rollback end as given.
func renewalPlan(restart, rollback error) operation.Plan {
	var steps []operation.Step
	for _, node := range []string{"n1", "n2", "n3"} {
		ending := func(err error) func(context.Context) error {
			return func(context.Context) error { return map[string]error{"n2": err}[node] }
		}
		steps = append(steps, operation.Step{
			Node: node, Description: "restart kube-apiserver", Do: ending(restart), Undo: ending(rollback),
			Effect: operation.Effect{Restarts: []string{"kube-apiserver"}, StopsAPIServer: true},
		}, operation.Step{Node: node, Description: "keep the new certificates", Do: ending(nil), Commit: true})
	}
	return operation.Plan{operation.InOrder(steps...)}
}

func TestGoldenErrors(t *testing.T) {
	crash := errors.New("kube-apiserver keeps exiting; its log ends:\n  Error: open /etc/kubernetes/audit/policy.yaml: " +
		"no such file or directory")
	var alike check.Findings
	for _, node := range []string{"n1", "n2", "n3"} {
		alike = append(alike, check.DiskSpace.Block(node, "/var/lib on "+node+" has 120 MB free, and needs 500 MB",
			"free some space, as with `crictl rmi --prune`")...)
	}
	for name, test := range map[string]struct {
		operation.Proposal
		unconfirmed bool
		checkError  error
		flags       string
	}{
		"blocked":      {Proposal: operation.Proposal{Findings: alike}},
		"check-failed": {checkError: errors.New("n3: the helper pod was evicted")},
		"api-down": {checkError: fmt.Errorf("reading the nodes: %w",
			&outage.Error{Cause: "the API server reports that etcd has failed", Next: outage.Rescue})},
		"hook-failed": {
			Proposal: operation.Proposal{Plan: append(renewalPlan(nil, nil), operation.InOrder(operation.Step{
				Node: "n3", Description: "run the --after-node command",
				Do: func(context.Context) error { return errors.New("exit status 3") },
			}))},
			flags: " --after-node '" + hiddenValue + "'",
		},
		"no-terminal":     {Proposal: operation.Proposal{Plan: renewalPlan(nil, nil)}, unconfirmed: true},
		"rolled-back":     {Proposal: operation.Proposal{Plan: renewalPlan(crash, nil)}},
		"rollback-failed": {Proposal: operation.Proposal{Plan: renewalPlan(crash, errors.New("n2 does not answer"))}},
		"timed-out":       {Proposal: operation.Proposal{Plan: renewalPlan(timeoutError(time.Minute), nil)}},
		"interrupted":     {Proposal: operation.Proposal{Plan: renewalPlan(fmt.Errorf("%w: interrupt", errInterrupted), nil)}},
	} {
		t.Run(name, func(t *testing.T) {
			var text strings.Builder
			// On the bubble's clock, every step takes no time.
			synctest.Test(t, func(t *testing.T) {
				env := &environment{
					streams: genericiooptions.IOStreams{In: strings.NewReader(""), Out: &text, ErrOut: &text},
					command: "kubectl cpjoin certs renew" + test.flags, clusterFlags: " --context prod",
				}
				flags := changeFlags{yes: !test.unconfirmed, timeout: time.Hour, progress: screen.Of(&text).Progress()}
				report := &report{
					cluster: "https://api.example.com:6443, context prod", proposal: &operation.Proposal{},
					outcome: outcomeFailed,
				}
				test.Change = "renew the certificates of n1, n2, n3"
				err := flags.followProposals(t.Context(), env, report,
					func(context.Context) (*operation.Proposal, error) { return &test.Proposal, test.checkError },
					func(ctx context.Context, proposal *operation.Proposal) error {
						return operation.RunLocally(ctx, flags.progress, proposal.Plan)
					})
				screen.Screen{Out: &text, Width: 80}.Error(withDiagnosis(flags.explain(env, report, err)))
			})
			golden.Expect(t, "testdata/error-"+name+".txt", text.String())
		})
	}
}
