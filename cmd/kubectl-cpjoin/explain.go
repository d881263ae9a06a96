package main

import (
	"errors"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/outage"
	"github.com/cpjoin/cpjoin/pkg/screen"
)

// explain adds to a run's error the state that it has left the cluster in, and the next command.
func (f *changeFlags) explain(env *environment, report *report, err error) error {
	again := "`" + env.command + env.clusterFlags + "`"
	if strings.Contains(env.command, hiddenValue) {
		again = "the same command again"
	}
	failure, acted := errors.AsType[*operation.Failure](err)
	switch {
	// An error of the connection names its own next step, and a refusal at the prompt needs none.
	case err == nil, report.cluster == "", report.outcome == outcomePlanned, report.outcome == outcomeSucceeded:
		return err
	case report.outcome == outcomeBlocked:
		return &screen.Stop{Err: err, Next: "apply the fix above, then run " + again}
	}
	stop := &screen.Stop{Err: err, State: report.untouched().Error(), Next: "fix the cause, then run " + again}
	if acted {
		stop.State = screen.StateAfter(failure)
	} else if len(report.done)+len(report.proposal.Plan.Steps()) > 0 {
		stop.State = "the steps that are shown as done have been kept"
	}
	if errors.Is(err, errInterrupted) {
		stop.Next = "to go on, run " + again
	} else if _, late := errors.AsType[timeoutError](err); late {
		stop.Next = "to go on, run the same command with a longer --timeout"
	}
	return stop
}

// withDiagnosis shows the next step of an outage in place of any other, since nothing works until that is over.
func withDiagnosis(err error) error {
	diagnosis, down := errors.AsType[*outage.Error](err)
	if !down {
		return err
	}
	cause := strings.Replace(err.Error(), diagnosis.Error(), diagnosis.Cause, 1)
	stop := &screen.Stop{Err: errors.New(cause), Next: diagnosis.Next}
	if explained, acted := errors.AsType[*screen.Stop](err); acted {
		stop.State = explained.State
	}
	return stop
}
