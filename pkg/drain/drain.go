// Package drain empties a node as `kubectl drain` does, and tells beforehand what would stop that.
package drain

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	kubectl "k8s.io/kubectl/pkg/drain"

	"github.com/cpjoin/cpjoin/pkg/activity"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

const notOurPods = "!" + host.RunLabel

// Options says what a drain may do. It never overrides a PodDisruptionBudget.
type Options struct {
	// Timeout bounds one node's drain. Zero means no limit.
	Timeout time.Duration
	// DeleteEmptyDirData allows evicting pods with an emptyDir, and Force pods that no controller would replace.
	DeleteEmptyDirData, Force bool
}

// Permissions are those that Obstacles and Drain need.
func Permissions() []cluster.Permission {
	return []cluster.Permission{
		{Verbs: []string{"get", "list", "watch"}, Resource: "pods"},
		{Verbs: []string{"create"}, Resource: "pods/eviction"},
		{Verbs: []string{"get"}, Group: "apps", Resource: "daemonsets"},
		{Verbs: []string{"list"}, Group: "policy", Resource: "poddisruptionbudgets"},
	}
}

// Drain evicts the pods of a cordoned node, and waits until they are gone. DaemonSets' pods, mirror pods and
// cpjoin's own stay. If the options do not allow evicting some pod, it evicts none.
func Drain(ctx context.Context, client kubernetes.Interface, node string, options Options) error {
	if options.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, options.Timeout,
			fmt.Errorf("--drain-timeout of %s has passed", options.Timeout))
		defer cancel()
	}
	pods, err := leavingPods(ctx, client, node)
	if err != nil {
		return fmt.Errorf("listing the pods of %s: %w", node, err)
	}
	blocked := obstacles{}
	for i := range pods {
		blocked.add(&pods[i], refusals(&pods[i], options)...)
	}
	var failures []error
	for _, finding := range blocked.findings() {
		failures = append(failures, fmt.Errorf("%s; %s", finding.Problem, finding.Cure))
	}
	if len(failures) > 0 {
		return errors.Join(failures...)
	}
	failures = make([]error, len(pods))
	var group sync.WaitGroup
	evicted := activity.Measure(ctx, "evicted", int64(len(pods)), activity.Pods)
	defer evicted.End()
	for i := range pods {
		group.Go(func() {
			if failures[i] = remove(ctx, client, &pods[i]); failures[i] == nil {
				evicted.Add(1)
			}
		})
	}
	group.Wait()
	return errors.Join(failures...)
}

// leavingPods has kubectl choose the pods. Refusing some is left to refusals, which names cpjoin's flags.
func leavingPods(ctx context.Context, client kubernetes.Interface, node string) (pods []corev1.Pod, err error) {
	err = retry.For(ctx, retry.Patience, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, listTimeout)
		defer cancel()
		helper := kubectl.Helper{
			Ctx: ctx, Client: client, PodSelector: notOurPods, ChunkSize: 500,
			IgnoreAllDaemonSets: true, DeleteEmptyDirData: true, Force: true,
		}
		list, failures := helper.GetPodsForDeletion(node)
		err := errors.Join(failures...)
		switch {
		case err == nil:
			pods = list.Pods()
		case list == nil && !retry.Transient(err):
			return retry.Permanent(err)
		}
		// With a list, reading a DaemonSet failed, and kubectl kept only the error's text.
		return err
	})
	return pods, err
}

// SetCordoned cordons a node, or uncordons it.
func SetCordoned(ctx context.Context, client kubernetes.Interface, node string, cordoned bool) error {
	return kube.EditNode(ctx, client, node, func(current *corev1.Node) { current.Spec.Unschedulable = cordoned })
}

// Losses says what a drain with these options may destroy.
func (o Options) Losses() (losses []string) {
	if o.DeleteEmptyDirData {
		losses = append(losses, "evicted pods lose their emptyDir data")
	}
	if o.Force {
		losses = append(losses, "evicted pods that have no controller are gone")
	}
	return losses
}
