package host

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
)

// slowRegistry is a cluster whose node takes that long to pull an image, and meanwhile reports those events.
func slowRegistry(node *corev1.Node, takes time.Duration, reasons ...string) *fake.Clientset {
	client, began := fake.NewClientset(node), time.Now()
	client.PrependReactor("list", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
		waiting := &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}
		if time.Since(began) >= takes {
			waiting.Reason = "CreateContainerConfigError"
		}
		statuses := []corev1.ContainerStatus{{Name: "image-0", State: corev1.ContainerState{Waiting: waiting}}}
		return true, &corev1.PodList{Items: []corev1.Pod{{Status: corev1.PodStatus{ContainerStatuses: statuses}}}}, nil
	})
	client.PrependWatchReactor("*", func(action clienttesting.Action) (bool, watch.Interface, error) {
		watcher := watch.NewRaceFreeFake()
		if action.GetResource().Resource == "events" && time.Since(began) < time.Hour {
			for _, reason := range reasons {
				watcher.Add(&corev1.Event{Reason: reason})
			}
		}
		time.AfterFunc(10*time.Second, watcher.Stop)
		return true, watcher, nil
	})
	return client
}

func TestAPullMayTakeAsLongAsTheKubeletWorksOnIt(t *testing.T) {
	const takes = 90 * time.Minute
	for name, test := range map[string]struct {
		events []string
		ready  corev1.ConditionStatus
		ends   time.Duration
	}{
		"a slow link":           {[]string{"Pulling"}, corev1.ConditionTrue, takes},
		"no sandbox":            {[]string{"FailedCreatePodSandBox"}, corev1.ConditionTrue, visitPatience},
		"stuck after its pull":  {[]string{"Pulling", "Pulled"}, corev1.ConditionTrue, 2 * visitPatience},
		"a kubelet that's gone": {[]string{"Pulling"}, corev1.ConditionUnknown, visitPatience},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1"}}
				node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: test.ready}}
				pool := NewPool(slowRegistry(node, takes, test.events...), nil, Options{Namespace: "kube-system"})
				ctx, cancel := context.WithTimeout(t.Context(), 6*time.Hour)
				defer cancel()
				began := time.Now()
				_, err := pool.PullImages(ctx, node, []string{"etcd:1"})
				if took := time.Since(began).Truncate(time.Minute); took != test.ends || (err == nil) != (took == takes) {
					t.Errorf("it ended after %s, with error %v", took, err)
				}
			})
		})
	}
}
