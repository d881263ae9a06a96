package operation

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

// ForgetRuns deletes the lock, the journal and all helper pods. After a restore they describe a cluster that is gone.
func ForgetRuns(ctx context.Context, client kubernetes.Interface) error {
	drop := func(from func(context.Context, string, metav1.DeleteOptions) error, name string) error {
		err := retry.Call(ctx, func(ctx context.Context) error { return from(ctx, name, *metav1.NewDeleteOptions(0)) })
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	}
	pods, err := client.CoreV1().Pods("").List(ctx, metav1.ListOptions{LabelSelector: host.RunLabel})
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		err = errors.Join(err, drop(client.CoreV1().Pods(pod.Namespace).Delete, pod.Name))
	}
	return errors.Join(err, drop(client.CoordinationV1().Leases(metav1.NamespaceSystem).Delete, lockName),
		drop(client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Delete, journalName))
}
