package operation

import (
	"cmp"
	"context"
	"slices"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/retry"
)

// The history is no reason to hold up a run.
const historyTimeout = 10 * time.Second

// beginRun records that the session is about to carry out a plan, so that a run which is killed is listed too.
func (s *Session) beginRun(ctx context.Context, plan Plan) {
	if s.run == nil {
		s.run = &PastRun{
			Started: time.Now().UTC().Truncate(time.Second), User: s.user(ctx), Holder: s.lock.holder.identity,
			Command: s.lock.holder.command, Outcome: RunRunning,
		}
	}
	for _, stage := range plan {
		for _, lane := range stage.allLanes() {
			for i, step := range lane {
				if step.Node != WholeCluster {
					s.run.Nodes = append(s.run.Nodes, step.Node)
				}
				if step.Snapshot != "" {
					lane[i].Do = s.notingSnapshot(step)
				}
			}
		}
	}
	s.run.Nodes = slices.Compact(slices.Sorted(slices.Values(s.run.Nodes)))
	s.recordRun(ctx)
}

// notingSnapshot records the snapshot as soon as it is saved, since it is wanted most after a run that has not ended.
func (s *Session) notingSnapshot(step Step) func(context.Context) error {
	return func(ctx context.Context) error {
		err := step.Do(ctx)
		if err == nil {
			s.run.Snapshot = step.Snapshot
			s.recordRun(ctx)
		}
		return err
	}
}

// Fail has the history list the run as failed, although its plans so far have succeeded.
func (s *Session) Fail() { s.failed = true }

func (s *Session) endRun(ctx context.Context, interrupted bool) {
	if s.run == nil {
		return
	}
	s.run.Ended, s.run.Outcome = time.Now().UTC().Truncate(time.Second), RunSucceeded
	if s.failed && interrupted {
		s.run.Outcome = RunInterrupted
	} else if s.failed {
		s.run.Outcome = RunFailed
	}
	s.recordRun(ctx)
}

// recordRun only shows a failure, and each cause once.
func (s *Session) recordRun(ctx context.Context) {
	writing, cancel := context.WithTimeout(ctx, historyTimeout)
	defer cancel()
	if err := writeHistory(writing, s.Client, *s.run); err != nil && ctx.Err() == nil && err.Error() != s.unrecorded {
		s.unrecorded = err.Error()
		_, end := s.progress.Begin(ctx, Task{
			Description: "record the run in the history, which needs the rights in deploy/rbac.yaml: " + s.unrecorded,
		})
		end(Skipped)
	}
}

// user asks the API server whom it takes the session for.
func (s *Session) user(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, historyTimeout)
	defer cancel()
	review, err := retry.Value(ctx, func(ctx context.Context) (*authenticationv1.SelfSubjectReview, error) {
		return s.Client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{},
			metav1.CreateOptions{})
	})
	if err != nil {
		return "unknown"
	}
	return cmp.Or(review.Status.UserInfo.Username, "unknown")
}
