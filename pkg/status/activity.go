package status

import (
	"context"
	"fmt"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// activity is the lock and the journal, or why they could not be read.
type activity struct {
	lock                *operation.LockStatus
	journal             *operation.Journal
	lockErr, journalErr error
}

func readActivity(ctx context.Context, client kubernetes.Interface, config *rest.Config) activity {
	var a activity
	a.journal, a.journalErr = operation.ReadJournal(ctx, client)
	a.lock, a.lockErr = operation.ReadLock(ctx, client, config)
	// A run that ended between the two reads was not interrupted.
	if a.lock == nil && len(a.work()) > 0 {
		a.journal, a.journalErr = operation.ReadJournal(ctx, client)
	}
	return a
}

func (a activity) work() []operation.Work {
	if a.journal == nil {
		return nil
	}
	return a.journal.Work()
}

func (a activity) state() OperationState {
	switch {
	case a.lockErr != nil:
		return Hidden
	case a.lock != nil && !a.lock.Abandoned:
		return Running
	case a.lock != nil, len(a.work()) > 0:
		return Interrupted
	case a.journalErr != nil:
		return Hidden
	}
	return Idle
}

func (a activity) findings() check.Findings {
	switch state := a.state(); {
	case state == Running:
		return nil
	case state == Hidden && len(a.work()) > 0:
		// It may still be running.
		return a.journal.Unfinished().AsWarnings()
	case len(a.work()) > 0:
		return a.journal.Unfinished()
	case a.lock != nil:
		return check.InterruptedOperation.Warn("", fmt.Sprintf("`%s` ended without releasing the lock", a.lock.Command),
			"run it again if you still want it; the next command that changes the cluster takes the lock, "+
				"and deletes the helper pods that are left")
	}
	return nil
}
