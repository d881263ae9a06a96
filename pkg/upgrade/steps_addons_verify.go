package upgrade

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/addon"
	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

const rolloutPause = 500 * time.Millisecond

// rollout is an add-on whose new pods are yet to be seen.
type rollout struct {
	*addon.Rollout
	name string
	// outcome is what the plan showed.
	outcome addon.Outcome
	untried bool
}

func (j *job) podsOf(ctx context.Context, workload addon.Object) ([]corev1.Pod, error) {
	selector, _, err := workload.Pods()
	if err != nil {
		return nil, err
	}
	pods, err := retry.Value(ctx, func(ctx context.Context) (*corev1.PodList, error) {
		return j.Session.Client.CoreV1().Pods(metav1.NamespaceSystem).List(ctx,
			metav1.ListOptions{LabelSelector: selector})
	})
	if err != nil {
		return nil, fmt.Errorf("listing the pods of %s: %w", workload.ID(), err)
	}
	return pods.Items, nil
}

// beginRollouts notes the old pods, before anything is written.
func (j *job) beginRollouts(ctx context.Context, plan *addOnPlan) error {
	for _, name := range where(plan.names, func(name string) bool { return len(plan.outcomes[name].Changes) > 0 }) {
		outcome := plan.outcomes[name]
		pods, err := j.podsOf(ctx, outcome.Workload().Before)
		if err != nil {
			return err
		}
		if judge := addon.NewRollout(outcome.Workload(), pods); judge != nil {
			plan.rollouts = append(plan.rollouts, &rollout{Rollout: judge, name: name, outcome: outcome})
		}
	}
	return nil
}

// verifyAddOns comes before any worker is drained, which would take the last old CoreDNS pods away.
func (j *job) verifyAddOns(ctx context.Context, h *hop) error {
	rollouts := j.addOns.plans[h].rollouts
	err := await.Each(ctx, 0, rollouts, func(r *rollout, ctx context.Context) error {
		return j.awaitRollout(ctx, h, r)
	})
	for _, r := range where(rollouts, func(r *rollout) bool { return r.untried }) {
		j.result.UntriedAddOns = append(j.result.UntriedAddOns, r.name)
	}
	return err
}

func (j *job) awaitRollout(ctx context.Context, h *hop, r *rollout) error {
	for {
		pods, err := j.podsOf(ctx, r.outcome.Workload().After)
		if err != nil {
			return err
		}
		verdict, problem := r.Judge(pods, time.Now())
		if verdict == addon.Fails {
			return errors.Join(fmt.Errorf("the new %s does not work: %s. `kubectl -n kube-system logs` and `describe` "+
				"tell why; correct that, and run the command again", r.name, problem), j.revertAddOn(ctx, h, r))
		} else if verdict != addon.Pending {
			r.untried = verdict == addon.Untried
			return nil
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(rolloutPause):
		}
	}
}

// revertAddOn always returns an error, which says what state the add-on is left in.
func (j *job) revertAddOn(ctx context.Context, h *hop, r *rollout) error {
	undo := "`kubectl -n kube-system rollout undo " + addOnWorkloads[r.name] + "` brings the old pods back"
	if !r.outcome.Workload().ReplacesPods() {
		return errors.New("an earlier run changed it; " + undo)
	}
	api := j.addOns.plans[h].node.adminAPI(h)
	// Another add-on's failure must not leave this one half way.
	err := retry.For(context.WithoutCancel(ctx), addOnsAPITimeout, func(ctx context.Context) error {
		live, err := api.read(ctx, r.outcome.Objects())
		for _, change := range where(r.outcome.Changes, addon.Change.Writes) {
			if object := live.Find(change.After.ID()); err == nil && object != nil {
				err = api.write(ctx, change.Reverted(object), false)
			}
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("putting the old one back failed (%w); %s", err, undo)
	}
	return errors.New("its pods and their configuration are put back as they were")
}
