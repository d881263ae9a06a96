package addon

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func daemonSetOf(tag string) Object {
	containers := []any{map[string]any{"name": Proxy, "image": "r/kube-proxy:" + tag}}
	return Object{
		"kind": "DaemonSet", "metadata": map[string]any{"name": Proxy},
		"spec": map[string]any{"template": map[string]any{"spec": map[string]any{"containers": containers}}},
	}
}

func proxyPod(tag, node string, ready corev1.ConditionStatus, restarts int32) corev1.Pod {
	status := corev1.ContainerStatus{Name: Proxy, RestartCount: restarts}
	if restarts > 0 {
		status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: 1}
	}
	return corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: tag + node, UID: types.UID(tag + node)},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Image: "mirror/kube-proxy:" + tag}}},
		Status: corev1.PodStatus{
			Conditions:        []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}},
			ContainerStatuses: []corev1.ContainerStatus{status},
		},
	}
}

func TestRolloutIsJudgedByItsNewPods(t *testing.T) {
	const up, down = corev1.ConditionTrue, corev1.ConditionFalse
	type look struct {
		second int
		pod    corev1.Pod
		want   Verdict
	}
	oldA, oldB, broken := proxyPod("v1", "a", up, 0), proxyPod("v1", "b", up, 0), proxyPod("v1", "b", down, 9)
	for name, test := range map[string]struct {
		from   string
		before corev1.Pod
		looks  []look
	}{
		"a new pod stays": {"v1", oldB, []look{
			{0, oldB, Pending}, {5, oldB, Pending}, {6, proxyPod("v2", "b", up, 0), Pending},
			{9, proxyPod("v2", "b", up, 0), Works},
		}},
		"it is ready only between crashes": {"v1", oldB, []look{
			{0, proxyPod("v2", "b", up, 0), Pending}, {4, proxyPod("v2", "b", up, 1), Pending},
			{6, proxyPod("v2", "b", down, 1), Pending}, {20, proxyPod("v2", "b", down, 2), Fails},
		}},
		"it never gets ready": {"v1", oldB, []look{
			{0, proxyPod("v2", "b", down, 0), Pending}, {60, proxyPod("v2", "b", down, 0), Pending},
			{121, proxyPod("v2", "b", down, 0), Fails},
		}},
		"the rollout stands still": {"v1", oldB, []look{{0, oldB, Pending}, {46, oldB, Untried}}},
		"its node was broken before": {"v1", broken, []look{
			{0, proxyPod("v2", "b", down, 5), Pending}, {46, proxyPod("v2", "b", down, 6), Untried},
		}},
		"an interrupted run left a crashing pod": {"v2", proxyPod("v2", "b", down, 3), []look{
			{0, proxyPod("v2", "b", down, 3), Fails},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			change := Change{Before: daemonSetOf(test.from), After: daemonSetOf("v2")}
			rollout := NewRollout(change, []corev1.Pod{oldA, test.before}, test.from == "v2", time.Time{})
			for _, look := range test.looks {
				got, problem := rollout.Judge([]corev1.Pod{oldA, look.pod}, time.Unix(int64(look.second), 0))
				if got != look.want || strings.Contains(problem, "pod v2b on b") != (got == Fails) {
					t.Errorf("after %d s: got %d and %q, want %d", look.second, got, problem, look.want)
				}
			}
		})
	}
	if NewRollout(Change{After: daemonSetOf("v2")}, []corev1.Pod{broken}, true, time.Time{}) != nil {
		t.Error("an add-on that never worked is expected to")
	}
}

func TestAnAddOnWhoseOnlyPodIsGoneHasFailed(t *testing.T) {
	const up, down = corev1.ConditionTrue, corev1.ConditionFalse
	start, written := time.Unix(0, 0), Change{Before: daemonSetOf("v2"), After: daemonSetOf("v2")}
	crashing := []corev1.Pod{proxyPod("v2", "a", down, 3)}
	if rollout := NewRollout(written, crashing, true, start); rollout == nil {
		t.Error("what an interrupted run has broken counts as never having worked")
	} else if got, _ := rollout.Judge(crashing, start); got != Fails {
		t.Errorf("after an interruption: got %d", got)
	}
	if NewRollout(written, crashing, false, start) != nil {
		t.Error("a pod that no run has changed is held against this one")
	}

	rollout := NewRollout(Change{Before: daemonSetOf("v1"), After: daemonSetOf("v2")},
		[]corev1.Pod{proxyPod("v1", "a", up, 0)}, false, start)
	unscheduled := []corev1.Pod{proxyPod("v2", "", down, 0)}
	for i, want := range []Verdict{Pending, Pending, Fails} {
		if got, _ := rollout.Judge(unscheduled, start.Add(time.Duration(i)*61*time.Second)); got != want {
			t.Errorf("look %d at a pod that finds no node: got %d, want %d", i, got, want)
		}
	}
}

func TestNoOtherPodHidesANewOneThatCrashes(t *testing.T) {
	const up, down = corev1.ConditionTrue, corev1.ConditionFalse
	now := time.Unix(10_000, 0)
	made := func(pod corev1.Pod, revision string, at int64) corev1.Pod {
		pod.UID, pod.CreationTimestamp = types.UID(revision+pod.Name), metav1.Unix(at, 0)
		pod.Labels = map[string]string{"controller-revision-hash": revision}
		return pod
	}
	old, crashing := made(proxyPod("v1", "a", up, 0), "old", 1), made(proxyPod("v2", "a", down, 3), "new", 9)
	evicted := made(proxyPod("v1", "a", down, 0), "evicted", 0)
	evicted.Status.Phase = corev1.PodFailed
	unprobed := made(proxyPod("v1", "a", down, 0), "old", 1)
	unprobed.Status.Conditions[0].LastTransitionTime = metav1.NewTime(now.Add(-time.Second))
	unprobed.Status.ContainerStatuses[0].State.Running = &corev1.ContainerStateRunning{}
	sameTag, unpulled := made(proxyPod("v2", "b", up, 0), "old", 1), made(proxyPod("v2", "a", down, 0), "new", 9)

	for name, test := range map[string]struct {
		from          string
		before, after []corev1.Pod
	}{
		"beside an evicted pod":       {"v1", []corev1.Pod{old, evicted}, []corev1.Pod{old, evicted, crashing}},
		"after a kubelet's restart":   {"v1", []corev1.Pod{unprobed}, []corev1.Pod{old, crashing}},
		"resumed, with the same tag":  {"v2", []corev1.Pod{sameTag, crashing}, []corev1.Pod{sameTag, crashing}},
		"resumed, and it never began": {"v2", []corev1.Pod{unpulled}, []corev1.Pod{unpulled}},
	} {
		change := Change{Before: daemonSetOf(test.from), After: daemonSetOf("v2")}
		rollout := NewRollout(change, test.before, test.from == "v2", now)
		if rollout == nil {
			t.Errorf("%s: it is not awaited", name)
			continue
		}
		rollout.Judge(test.after, now)
		if got, _ := rollout.Judge(test.after, now.Add(3*time.Minute)); got != Fails {
			t.Errorf("%s: got %d", name, got)
		}
	}
	noNetwork := []corev1.Pod{made(proxyPod("v1", "", down, 0), "old", 1), made(proxyPod("v2", "", down, 0), "new", 9)}
	if NewRollout(Change{Before: daemonSetOf("v2"), After: daemonSetOf("v2")}, noNetwork, true, now) != nil {
		t.Error("a resumed run expects an add-on to work that never has")
	}
}

func TestRevertedKeepsAnEditMadeSince(t *testing.T) {
	live := daemonSetOf("v2")
	below(live, "spec")["minReadySeconds"] = int64(7)
	got := Change{Before: daemonSetOf("v1"), After: daemonSetOf("v2")}.Reverted(live).After
	if got.Image() != "r/kube-proxy:v1" || below(got, "spec")["minReadySeconds"] != int64(7) {
		t.Errorf("got %v", got)
	}
}
