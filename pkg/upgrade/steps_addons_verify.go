package upgrade

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/addon"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

// rollout is an add-on whose new pods are yet to be seen.
type rollout struct {
	// Rollout judges the new pods.
	// It is nil if the add-on did not work beforehand, so that its new pods can show nothing.
	*addon.Rollout
	name string
	// outcome is what was written.
	// It was merged just before the write, so putting it back keeps an edit made since the plan.
	outcome addon.Outcome
	// reverted means that it has been put back.
	reverted bool
}

func (j *job) podsOf(ctx context.Context, workload addon.Object) ([]corev1.Pod, error) {
	selector, _, err := workload.Pods()
	if err != nil {
		return nil, err
	}
	// kube-proxy has a pod on every node.
	var pods []corev1.Pod
	err = kube.Each(ctx, j.Session.Client.CoreV1().Pods(metav1.NamespaceSystem).List,
		metav1.ListOptions{LabelSelector: selector}, func(pod *corev1.Pod) {
			pod.ManagedFields, pod.Spec.Volumes, pod.Spec.Tolerations, pod.Spec.Affinity = nil, nil, nil, nil
			pods = append(pods, *pod)
		})
	if err != nil {
		return nil, fmt.Errorf("listing the pods of %s: %w", workload.ID(), err)
	}
	return pods, nil
}

// beginRollouts notes the old pods, before anything is written. Without an error, it never returns nil.
func (j *job) beginRollouts(ctx context.Context, plan addOnPlan) ([]*rollout, error) {
	_, resumed := j.journal.Left[operation.WholeCluster]
	written := resumed || j.options.ByKubeadm
	rollouts := []*rollout{}
	for _, name := range filter.Where(plan.names, func(name string) bool {
		return len(plan.outcomes[name].Changes) > 0
	}) {
		outcome := plan.outcomes[name]
		pods, err := j.podsOf(ctx, outcome.Workload().Before)
		if err != nil {
			return nil, err
		}
		judge := addon.NewRollout(outcome.Workload(), pods, written, time.Now())
		if judge != nil {
			judge.Pace = retry.Pace(ctx)
		}
		if judge != nil || written || outcome.Workload().ReplacesPods() {
			rollouts = append(rollouts, &rollout{Rollout: judge, name: name, outcome: outcome})
		}
	}
	return rollouts, nil
}

// verifyAddOns waits for a new pod of each add-on, before a drain can take the last old CoreDNS pods away.
// One add-on's failure does not end the wait for the other, which may have to be put back too.
func (j *job) verifyAddOns(ctx context.Context, v *versionStep) error {
	rollouts := j.addOns.plans[v].rollouts
	verdicts, failures := make([]addon.Verdict, len(rollouts)), make([]error, len(rollouts))
	var group sync.WaitGroup
	for i, r := range rollouts {
		group.Go(func() { verdicts[i], failures[i] = j.awaitRollout(ctx, v, r) })
	}
	group.Wait()
	for i, r := range rollouts {
		j.result.UntriedAddOns = filter.Where(j.result.UntriedAddOns, func(name string) bool { return name != r.name })
		if verdicts[i] == addon.Untried {
			j.result.UntriedAddOns = append(j.result.UntriedAddOns, r.name)
		}
	}
	return errors.Join(failures...)
}

func (j *job) awaitRollout(ctx context.Context, v *versionStep, r *rollout) (verdict addon.Verdict, err error) {
	if r.Rollout == nil {
		return addon.Untried, nil
	}
	var problem string
	err = retry.Until(ctx, func(ctx context.Context) error {
		pods, err := j.podsOf(ctx, r.outcome.Workload().After)
		if err != nil {
			return retry.Permanent(err)
		}
		verdict, problem = r.Judge(pods, time.Now())
		if verdict == addon.Pending {
			return fmt.Errorf("no new pod of %s has come up yet", r.name)
		}
		return nil
	})
	if verdict == addon.Fails {
		err = errors.Join(fmt.Errorf("the new %s does not work: %s. `kubectl -n kube-system logs` and `describe` "+
			"tell why; correct that, and run the command again", r.name, problem), j.revertAddOn(ctx, v, r))
	}
	return verdict, err
}

// revertAddOn writes the old pod template and configuration back. Its error says what state the add-on is left in.
func (j *job) revertAddOn(ctx context.Context, v *versionStep, r *rollout) error {
	undo := "`kubectl -n kube-system rollout undo " + addOnWorkloads[r.name] + "` brings the old pods back"
	if !r.outcome.Workload().ReplacesPods() {
		return errors.New("kubeadm or an earlier run changed it; " + undo)
	}
	api := j.addOns.plans[v].node.adminAPI(v)
	// An interrupt must not leave it half way.
	err := retry.For(context.WithoutCancel(ctx), addOnsAPITimeout, func(ctx context.Context) error {
		live, err := api.read(ctx, r.outcome.Objects())
		for _, change := range filter.Where(r.outcome.Changes, addon.Change.Writes) {
			if object := live.Find(change.After.ID()); err == nil && object != nil {
				err = api.write(ctx, change.Reverted(object), false)
			}
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("the rollback failed (%w); %s", err, undo)
	}
	r.reverted = true
	return errors.New("its old pod template and configuration are rolled back; " +
		"`kubectl -n kube-system rollout status " +
		addOnWorkloads[r.name] + "` follows the old pods' return")
}
