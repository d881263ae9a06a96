package host

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
)

// crowdedNode admits pods by a kubelet's rules.
type crowdedNode struct {
	maxPods, workloads int
	// unseen are workloads that have arrived since the API server last listed the node's pods.
	unseen int
	// pressure is what the kubelet knows, and reported what its Node says.
	pressure, reported corev1.NodeConditionType
	limitRange         bool

	killed   int
	admitted []string
}

func (n *crowdedNode) pool(t *testing.T) (*Pool, *corev1.Node) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1"}, Status: corev1.NodeStatus{
		Allocatable: corev1.ResourceList{
			corev1.ResourcePods: *resource.NewQuantity(int64(n.maxPods), resource.DecimalSI),
		},
		Conditions: []corev1.NodeCondition{{Type: n.reported, Status: corev1.ConditionTrue}},
	}}
	client := fake.NewClientset(node, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "done"}, Status: corev1.PodStatus{Phase: corev1.PodSucceeded},
	})
	for i := range n.workloads {
		if err := client.Tracker().Add(
			&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("workload-", i)}}); err != nil {
			t.Fatal(err)
		}
	}
	ours := map[string]*corev1.Pod{}
	client.PrependReactor("create", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		create := action.(clienttesting.CreateActionImpl)
		pod, running := create.Object.(*corev1.Pod), n.workloads+n.unseen
		if n.limitRange {
			pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}
		}
		if len(create.CreateOptions.DryRun) > 0 {
			return true, pod, nil
		}
		for _, other := range ours {
			if other.Status.Phase == corev1.PodRunning {
				running++
			}
		}
		ours[pod.Name] = pod
		n.admit(pod, running)
		return true, pod, nil
	})
	client.PrependReactor("delete", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		delete(ours, action.(clienttesting.DeleteAction).GetName())
		return true, nil, nil
	})
	client.PrependReactor("list", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		name, byName := action.(clienttesting.ListAction).GetListRestrictions().
			Fields.RequiresExactMatch("metadata.name")
		if !byName {
			return false, nil, nil
		}
		return true, &corev1.PodList{Items: []corev1.Pod{*ours[name]}}, nil
	})
	return NewPool(client, nil, Options{Namespace: "kube-system"}), node
}

func (n *crowdedNode) admit(pod *corev1.Pod, running int) {
	switch critical := pod.Spec.PriorityClassName == criticalClass; {
	case !critical && n.pressure == corev1.NodeDiskPressure:
		pod.Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Evicted"}
	case !critical && running >= n.maxPods:
		pod.Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "OutOfpods"}
	default:
		n.killed += max(0, running+1-n.maxPods)
		n.admitted = append(n.admitted, pod.Spec.PriorityClassName)
		pod.Status = corev1.PodStatus{
			Phase: corev1.PodRunning, StartTime: new(metav1.Now()), ContainerStatuses: []corev1.ContainerStatus{{
				Name:        pod.Spec.Containers[0].Name,
				ContainerID: "containerd://1",
				State:       corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
			}},
		}
	}
}

func TestAHelperCostsNoWorkloadItsPlace(t *testing.T) {
	const disk, memory = corev1.NodeDiskPressure, corev1.NodeMemoryPressure
	for name, test := range map[string]struct {
		node    crowdedNode
		classes []string
		refusal Reason
	}{
		"room":            {node: crowdedNode{maxPods: 110}, classes: []string{""}},
		"one slot":        {node: crowdedNode{maxPods: 4, workloads: 3}, classes: []string{""}},
		"full":            {node: crowdedNode{maxPods: 4, workloads: 4}, refusal: Full},
		"filled just now": {node: crowdedNode{maxPods: 110, unseen: 110}, refusal: Full},
		"disk pressure": {
			node: crowdedNode{maxPods: 110, pressure: disk, reported: disk}, classes: []string{criticalClass},
		},
		"pressure not yet reported": {
			node: crowdedNode{maxPods: 110, pressure: disk}, classes: []string{criticalClass},
		},
		"memory pressure": {
			node: crowdedNode{maxPods: 110, pressure: memory, reported: memory}, classes: []string{criticalClass},
		},
		"memory pressure, one slot": {
			node: crowdedNode{maxPods: 4, workloads: 3, pressure: memory, reported: memory}, classes: []string{""},
		},
		"disk pressure, full": {
			node: crowdedNode{maxPods: 4, workloads: 4, pressure: disk, reported: disk}, refusal: UnderPressure,
		},
		"disk pressure, requests": {
			node: crowdedNode{maxPods: 110, pressure: disk, limitRange: true}, refusal: UnderPressure,
		},
	} {
		pool, node := test.node.pool(t)
		_, err := pool.Open(t.Context(), node, "pause")
		if test.node.killed > 0 || !slices.Equal(test.node.admitted, test.classes) ||
			test.classes == nil && !failedFor(err, test.refusal) {
			t.Errorf("%s: killed %d, admitted %q: %v", name, test.node.killed, test.node.admitted, err)
		}
		if len(pool.pods) != len(test.classes) {
			t.Errorf("%s: left %v", name, pool.pods)
		}
	}
}

func TestPullAndTrialPodsTakeTurnsAtTheLastSlot(t *testing.T) {
	crowded := crowdedNode{maxPods: 4, workloads: 3}
	pool, node := crowded.pool(t)
	var group sync.WaitGroup
	for range 3 {
		group.Go(func() {
			err := pool.WithContainers(t.Context(), node.Name, []corev1.Container{{Name: "c"}}, nil,
				func(map[string]Outcome) error {
					time.Sleep(50 * time.Millisecond)
					return nil
				})
			if err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if _, err := pool.Open(t.Context(), node, "pause"); err != nil {
		t.Fatal(err)
	}
	if _, err := pool.PullImages(t.Context(), node, []string{"image"}); !failedFor(err, Full) || crowded.killed > 0 {
		t.Errorf("beside the helper, a pull killed %d: %v", crowded.killed, err)
	}
}
