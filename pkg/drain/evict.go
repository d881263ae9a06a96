package drain

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/activity"
	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

const (
	listTimeout    = 30 * time.Second
	requestTimeout = 10 * time.Second
	shortestPause  = 100 * time.Millisecond
	longestPause   = 2 * time.Second
)

// remove evicts a pod, and waits until it is gone.
// It stands in for kubectl's loop, which polls slowly and gives up when an API server restarts.
func remove(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) error {
	if err := evict(ctx, client, pod); err != nil {
		return evictionFailure(ctx, client, pod, err)
	}
	finalizers := pod.Finalizers
	err := await.Pod(ctx, client, pod.Namespace, pod.Name, func(now *corev1.Pod) (bool, error) {
		if now == nil || now.UID != pod.UID {
			return true, nil
		}
		finalizers = now.Finalizers
		return false, nil
	})
	switch {
	case err == nil:
		return nil
	case len(finalizers) > 0:
		return fmt.Errorf("pod %s was evicted but is still there, with the finalizers %s: %w",
			nameOf(pod), strings.Join(finalizers, ", "), err)
	}
	return fmt.Errorf("pod %s was evicted but has not stopped: %w", nameOf(pod), err)
}

func evict(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) error {
	var last error
	wait := activity.Wait(ctx, "")
	defer wait.End()
	for began := time.Now(); ; {
		err := requestEviction(ctx, client, pod)
		switch {
		case err == nil, apierrors.IsNotFound(err), leftAnyway(ctx, client, pod):
			return nil
		case ctx.Err() != nil && last != nil:
		case ctx.Err() == nil && !mayPass(ctx, client, pod, err):
			return err
		default:
			last = err
		}
		if apierrors.HasStatusCause(last, policyv1.DisruptionBudgetCause) {
			wait.Say("a PodDisruptionBudget holds pod " + nameOf(pod))
		}
		// Quick while a replacement starts, and gentle on the API server when the wait is long.
		select {
		case <-time.After(min(max(time.Since(began)/10, shortestPause), longestPause)):
		case <-ctx.Done():
			return fmt.Errorf("%w%s (%w)", last, causes(last), context.Cause(ctx))
		}
	}
}

// requestEviction makes one request to evict a pod. It names the UID, since a StatefulSet's next pod has the same name.
// It goes without client-go's own retries, which sleep for the 10 s that a busy budget asks for.
func requestEviction(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return client.PolicyV1().RESTClient().Post().AbsPath("/api/v1").Namespace(pod.Namespace).
		Resource("pods").Name(pod.Name).
		SubResource("eviction").MaxRetries(0).Body(&policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))},
	}).Do(ctx).Error()
}

// leftAnyway reports whether the pod is gone or going, as after an eviction whose answer was lost, or when somebody
// else deleted it.
func leftAnyway(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) bool {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	now, err := client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
	return apierrors.IsNotFound(err) || err == nil && (now.UID != pod.UID || now.DeletionTimestamp != nil)
}

func mayPass(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, err error) bool {
	// The API server gives this refusal the status 500. It lasts, unless an operator takes its own budget away.
	if strings.Contains(err.Error(), "more than one PodDisruptionBudget") {
		all, unread := readBudgets(ctx, client, pod.Namespace)
		return unread != nil || len(lasting(all.covering(pod), pod)) < 2
	}
	return retry.Transient(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

func causes(err error) string {
	if cause, found := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); found {
		return " " + cause.Message
	}
	return ""
}

// evictionFailure names the pod's budgets, if they can be read at once.
func evictionFailure(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, err error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), longestPause)
	defer cancel()
	all, unread := readBudgets(ctx, client, pod.Namespace)
	covering := all.covering(pod)
	if unread != nil || len(covering) == 0 {
		return fmt.Errorf("pod %s cannot be evicted: %w", nameOf(pod), err)
	}
	cure := ""
	if len(lasting(covering, pod)) < len(covering) {
		cure = "; its operator did not lift the PodDisruptionBudget while the node was cordoned: " +
			"see in the operator's log why, " +
			"such as a last replica on this node, or give it longer with --drain-timeout"
	}
	return fmt.Errorf("pod %s cannot be evicted under PodDisruptionBudget %s: %w%s",
		nameOf(pod), budgetNames(covering), err, cure)
}
