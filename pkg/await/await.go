// Package await waits: for an object to reach a state, across restarts of the API server,
// and for work done side by side.
package await

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/activity"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

// A watch that has gone silent looks like one with no news, so each is replaced after a while.
const watchLifetime = 15 * time.Second

// Pod waits until reached returns true or an error. It is given nil while the pod does not exist.
func Pod(
	ctx context.Context, client kubernetes.Interface, namespace, name string, reached func(*corev1.Pod) (bool, error),
) error {
	wait := activity.Retry(ctx)
	defer wait.End()
	waiting := fmt.Errorf("waiting for pod %s/%s", namespace, name)
	wait.Say(waiting.Error())
	pods := client.CoreV1().Pods(namespace)
	options := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()}
	return retry.Until(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, watchLifetime)
		defer cancel()
		list, err := pods.List(ctx, options)
		if err != nil {
			return unlessTransient(err)
		}
		var pod *corev1.Pod
		if len(list.Items) > 0 {
			pod = &list.Items[0]
		}
		if done, err := reached(pod); done || err != nil {
			return retry.Permanent(err)
		}
		watcher, err := pods.Watch(ctx, metav1.ListOptions{
			FieldSelector: options.FieldSelector, ResourceVersion: list.ResourceVersion,
		})
		if err != nil {
			return unlessTransient(err)
		}
		defer watcher.Stop()
		for event := range watcher.ResultChan() {
			pod, ok := event.Object.(*corev1.Pod)
			if !ok {
				break
			}
			if event.Type == watch.Deleted {
				pod = nil
			}
			if done, err := reached(pod); done || err != nil {
				return retry.Permanent(err)
			}
		}
		return waiting
	})
}

func unlessTransient(err error) error {
	if retry.Transient(err) || errors.Is(err, context.Canceled) {
		return err
	}
	return retry.Permanent(err)
}
