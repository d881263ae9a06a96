package api_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/test/sim/api"
)

const space = "kube-system"

// inBothFormats runs a test in a bubble, with a protobuf client and with a JSON one.
func inBothFormats(t *testing.T, test func(*testing.T, *api.Server, kubernetes.Interface)) {
	for name, format := range map[string]string{
		"protobuf": runtime.ContentTypeProtobuf, "json": runtime.ContentTypeJSON,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := api.New("v1.33.4")
				config := server.Config(nil)
				config.ContentType = format
				test(t, server, kubernetes.NewForConfigOrDie(config))
			})
		})
	}
}

func pod(name, node string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: space, Name: name, Labels: map[string]string{"app": "web"}},
		Spec:       corev1.PodSpec{NodeName: node},
		Status: corev1.PodStatus{
			Phase:      corev1.PodRunning,
			Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		},
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func expect(t *testing.T, what string, err error, reason metav1.StatusReason) {
	t.Helper()
	if apierrors.ReasonForError(err) != reason || (err == nil) != (reason == "") {
		t.Errorf("%s: got %v, want reason %q", what, err, reason)
	}
}

func TestWritesAreCompareAndSwap(t *testing.T) {
	inBothFormats(t, func(t *testing.T, _ *api.Server, client kubernetes.Interface) {
		ctx, maps := t.Context(), client.CoreV1().ConfigMaps(space)
		fresh := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
		must(maps.Create(ctx, fresh, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}))
		first := must(maps.Create(ctx, fresh, metav1.CreateOptions{}))
		expect(t, "a second creation", errorOf(maps.Create(ctx, fresh, metav1.CreateOptions{})),
			metav1.StatusReasonAlreadyExists)
		if same := must(maps.Update(ctx, first,
			metav1.UpdateOptions{})); same.ResourceVersion != first.ResourceVersion {
			t.Error("an update that changed nothing made a new version")
		}
		first.Data = map[string]string{"no spaces": ""}
		expect(t, "a bad key", errorOf(maps.Update(ctx, first, metav1.UpdateOptions{})), metav1.StatusReasonInvalid)
		first.Data = map[string]string{"k": "v"}
		second := must(maps.Update(ctx, first, metav1.UpdateOptions{}))
		expect(t, "a stale update", errorOf(maps.Update(ctx, first, metav1.UpdateOptions{})),
			metav1.StatusReasonConflict)
		expect(t, "a stale deletion", maps.Delete(ctx, "a", *metav1.NewRVDeletionPrecondition(first.ResourceVersion)),
			metav1.StatusReasonConflict)
		expect(t, "a deletion", maps.Delete(ctx, "a", *metav1.NewRVDeletionPrecondition(second.ResourceVersion)), "")
		expect(t, "an update of what is gone", errorOf(maps.Update(ctx, second, metav1.UpdateOptions{})),
			metav1.StatusReasonConflict)
		expect(t, "a read of what is gone", errorOf(maps.Get(ctx, "a", metav1.GetOptions{})),
			metav1.StatusReasonNotFound)
	})
}

func TestPatchesLeaveTheStatusAndCountGenerations(t *testing.T) {
	inBothFormats(t, func(t *testing.T, server *api.Server, client kubernetes.Interface) {
		server.Put(&appsv1.Deployment{
			ObjectMeta: metav1.ObjectMeta{Namespace: space, Name: "dns"}, Status: appsv1.DeploymentStatus{Replicas: 9},
		})
		patch := func(patchType types.PatchType, text string) (*appsv1.Deployment, error) {
			return client.AppsV1().Deployments(space).Patch(t.Context(), "dns", patchType, []byte(text),
				metav1.PatchOptions{})
		}
		must(patch(types.MergePatchType, `{"spec":{"replicas":2},"status":{"replicas":0}}`))
		must(patch(types.StrategicMergePatchType, `{"metadata":{"labels":{"a":"b"}}}`))
		got := must(patch(types.JSONPatchType,
			`[{"op":"test","path":"/spec/replicas","value":2},{"op":"add","path":"/spec/paused","value":true}]`))
		if got.Generation != 3 || got.Status.Replicas != 9 || got.Labels["a"] != "b" || !got.Spec.Paused {
			t.Errorf("got %v", got)
		}
		expect(t, "a stale patch", errorOf(patch(types.MergePatchType, `{"metadata":{"resourceVersion":"2"}}`)),
			metav1.StatusReasonConflict)
	})
}

func TestPagesShowOneRevision(t *testing.T) {
	inBothFormats(t, func(t *testing.T, server *api.Server, client kubernetes.Interface) {
		unlabelled := pod("e", "n1")
		unlabelled.Labels = nil
		server.Put(pod("c", "n1"), pod("b", "n2"), pod("a", "n1"), pod("d", "n1"), unlabelled)
		options := metav1.ListOptions{FieldSelector: "spec.nodeName=n1", LabelSelector: "app", Limit: 2}
		first := must(client.CoreV1().Pods("").List(t.Context(), options))
		api.Delete[*corev1.Pod](server, space, "d")
		options.Continue = first.Continue
		second := must(client.CoreV1().Pods("").List(t.Context(), options))
		var names []string
		for _, item := range slices.Concat(first.Items, second.Items) {
			names = append(names, item.Name)
		}
		if !slices.Equal(names, []string{"a", "c", "d"}) || len(first.Items) != 2 || second.Continue != "" {
			t.Errorf("got %v, and then %q", names, second.Continue)
		}
		_, err := client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{FieldSelector: "spec.colour=red"})
		expect(t, "an unknown field", err, metav1.StatusReasonBadRequest)
	})
}

func TestAWatchMissesNothingSinceItsList(t *testing.T) {
	inBothFormats(t, func(t *testing.T, server *api.Server, client kubernetes.Interface) {
		pods, options := client.CoreV1().Pods(space), metav1.ListOptions{LabelSelector: "app"}
		server.Put(pod("a", "n1"))
		options.ResourceVersion = must(pods.List(t.Context(), options)).ResourceVersion
		server.Put(pod("b", "n1"))
		watcher := must(pods.Watch(t.Context(), options))
		time.AfterFunc(time.Hour, func() {
			api.Edit(server, space, "a", func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed })
			api.Edit(server, space, "b", func(p *corev1.Pod) { p.Labels = nil })
			api.Delete[*corev1.Pod](server, space, "a")
			server.CloseWatches()
		})
		var events []string
		for event := range watcher.ResultChan() {
			events = append(events, fmt.Sprint(event.Type, " ", event.Object.(*corev1.Pod).Name))
		}
		if !slices.Equal(events, []string{"ADDED b", "MODIFIED a", "DELETED b", "DELETED a"}) {
			t.Errorf("got %v", events)
		}
		for i := range 3000 {
			server.Put(pod("a", fmt.Sprint(i)))
		}
		late := must(pods.Watch(t.Context(), options))
		defer late.Stop()
		if event := <-late.ResultChan(); event.Type != watch.Error ||
			!apierrors.IsResourceExpired(apierrors.FromObject(event.Object)) {
			t.Errorf("a watch from before the history got %v", event)
		}
	})
}

func TestEvictionsSpendABudget(t *testing.T) {
	inBothFormats(t, func(t *testing.T, server *api.Server, client kubernetes.Interface) {
		server.Put(pod("a", "n1"), pod("b", "n1"), &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: space, Name: "web"},
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}},
			Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: 1},
		})
		evict := func(name string) error {
			return client.PolicyV1().Evictions(space).Evict(t.Context(), &policyv1.Eviction{
				ObjectMeta: metav1.ObjectMeta{Namespace: space, Name: name},
			})
		}
		expect(t, "the first", evict("a"), "")
		expect(t, "the first again", evict("a"), "")
		expect(t, "the second", evict("b"), metav1.StatusReasonTooManyRequests)
		if a, found := api.Get[*corev1.Pod](server, space, "a"); !found || a.DeletionTimestamp == nil {
			t.Errorf("the pod does not wait for its kubelet: %v", a)
		}
		expect(t, "a forced deletion",
			client.CoreV1().Pods(space).Delete(t.Context(), "a", *metav1.NewDeleteOptions(0)), "")
		if left := api.List[*corev1.Pod](server, ""); len(left) != 1 {
			t.Errorf("%d pods are left", len(left))
		}
	})
}

func TestAccessAndTheKubeletProxy(t *testing.T) {
	inBothFormats(t, func(t *testing.T, server *api.Server, client kubernetes.Interface) {
		server.Put(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1"}})
		server.Allow = func(a authorizationv1.ResourceAttributes) bool { return a.Subresource == "proxy" }
		server.Proxy = func(_ api.Request, node, path string) (int, []byte) {
			return http.StatusOK, []byte(node + " " + path)
		}
		if got := must(client.CoreV1().RESTClient().Get().AbsPath("/api/v1/nodes/n1/proxy/logs/pods/").DoRaw(
			t.Context())); string(got) != "n1 logs/pods/" {
			t.Errorf("the kubelet was asked for %q", got)
		}
		expect(t, "a denied read", errorOf(client.CoreV1().Nodes().Get(t.Context(), "n1", metav1.GetOptions{})),
			metav1.StatusReasonForbidden)
		for subresource, allowed := range map[string]bool{"proxy": true, "": false} {
			review := &authorizationv1.SelfSubjectAccessReview{}
			review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
				Verb: "get", Resource: "nodes", Subresource: subresource,
			}
			if must(client.AuthorizationV1().SelfSubjectAccessReviews().Create(t.Context(), review,
				metav1.CreateOptions{})).Status.Allowed != allowed {
				t.Errorf("the review of %q is not %t", subresource, allowed)
			}
		}
		if got := must(client.Discovery().ServerVersion()); got.GitVersion != "v1.33.4" || got.Minor != "33" {
			t.Errorf("the version is %v", got)
		}
	})
}

func TestHooksLoseRepliesAndDeliverLate(t *testing.T) {
	server := api.New("v1.33.4")
	var late func() error
	client := server.Client(func(_ context.Context, r api.Request, serve func() error) error {
		if !r.Writes() {
			return serve()
		}
		late = serve
		return api.ErrReset
	})
	if _, err := client.CoreV1().Pods(space).Create(t.Context(), pod("a", ""),
		metav1.CreateOptions{}); !errors.Is(err, api.ErrReset) {
		t.Errorf("got %v", err)
	}
	if len(server.All()) != 0 || late() != nil || len(server.All()) != 1 {
		t.Errorf("a late request left %v", server.All())
	}
	server.Up = func() bool { return false }
	if _, err := client.CoreV1().Pods(space).Get(t.Context(), "a",
		metav1.GetOptions{}); !errors.Is(err, api.ErrRefused) {
		t.Errorf("with no server up, got %v", err)
	}
}

func BenchmarkGetAndUpdate(b *testing.B) {
	server := api.New("v1.33.4")
	server.Put(pod("a", "n1"))
	pods := server.Client(nil).CoreV1().Pods(space)
	for b.Loop() {
		got := must(pods.Get(b.Context(), "a", metav1.GetOptions{}))
		got.Labels["version"] = got.ResourceVersion
		must(pods.Update(b.Context(), got, metav1.UpdateOptions{}))
	}
}

func BenchmarkNewClient(b *testing.B) {
	for b.Loop() {
		api.New("v1.33.4").Client(nil)
	}
}
