package drain

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// apiServer holds the pod shop/web and its budget. client-go's fake has no eviction API to speak of.
type apiServer struct {
	mutex   sync.Mutex
	pod     *corev1.Pod
	budgets []policyv1.PodDisruptionBudget
	// evict answers the next eviction, and may change the pod.
	evict     func(*apiServer) *apierrors.StatusError
	evictions int
	// giveUp ends the drain as a timeout would.
	giveUp func()
}

func (s *apiServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	var (
		answer  any = metav1.Status{Status: metav1.StatusSuccess}
		refusal *apierrors.StatusError
	)
	switch path := r.URL.Path; {
	case path == "/api/v1/namespaces/shop/pods/web/eviction":
		var eviction policyv1.Eviction
		s.evictions++
		if json.NewDecoder(r.Body).Decode(&eviction) != nil || *eviction.DeleteOptions.Preconditions.UID != "first" {
			refusal = apierrors.NewBadRequest("the eviction does not name the pod's UID")
		} else {
			refusal = s.evict(s)
		}
	case strings.HasSuffix(path, "/poddisruptionbudgets"):
		answer = policyv1.PodDisruptionBudgetList{Items: s.budgets}
	case r.URL.Query().Has("watch"):
		s.giveUp()
	case strings.HasSuffix(path, "/pods") && s.pod == nil:
		answer = corev1.PodList{}
	case strings.HasSuffix(path, "/pods"):
		answer = corev1.PodList{Items: []corev1.Pod{*s.pod}}
	case strings.HasSuffix(path, "/pods/web") && s.pod != nil:
		answer = s.pod
	default:
		refusal = apierrors.NewNotFound(corev1.Resource("pods"), "web")
	}
	w.Header().Set("Content-Type", "application/json")
	if refusal != nil {
		refusal.ErrStatus.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		w.WriteHeader(int(refusal.ErrStatus.Code))
		answer = refusal.ErrStatus
	}
	_ = json.NewEncoder(w).Encode(answer) // the drain may have hung up
}

func TestDrain(t *testing.T) {
	type answer = func(*apiServer) *apierrors.StatusError
	then := func(change func(*apiServer), refusal *apierrors.StatusError) answer {
		return func(s *apiServer) *apierrors.StatusError { change(s); return refusal }
	}
	busy, away := apierrors.NewTooManyRequests("Cannot evict pod", 10), apierrors.NewServiceUnavailable("restarting")
	busy.ErrStatus.Details.Causes = []metav1.StatusCause{
		{Type: policyv1.DisruptionBudgetCause, Message: "It needs 2 healthy pods"},
	}
	var (
		overlap = apierrors.NewInternalError(errors.New("This pod has more than one PodDisruptionBudget"))
		owned   = "metadata: {name: operated, ownerReferences: [{kind: Cluster}]}"
		stay    = func(*apiServer) {}
		vanish  = func(s *apiServer) { s.pod = nil }
		replace = func(s *apiServer) { s.pod.UID = "second" }
		expire  = func(s *apiServer) { s.giveUp() }
	)
	for name, test := range map[string]struct {
		pod string
		// second is a budget beside shop/keep.
		second  string
		options Options
		answers []answer
		want    string
	}{
		"evicted":          {answers: []answer{then(vanish, nil)}},
		"same name again":  {answers: []answer{then(replace, nil)}},
		"budget frees up":  {answers: []answer{then(stay, busy), then(stay, away), then(vanish, nil)}},
		"answer lost":      {answers: []answer{then(replace, away)}},
		"mirror pod stays": {pod: "metadata: {annotations: {kubernetes.io/config.mirror: x}}"},
		"finished": {
			pod: "{metadata: {ownerReferences: []}, status: {phase: Failed}}", answers: []answer{then(vanish, nil)},
		},
		"unmanaged": {
			pod:  "metadata: {ownerReferences: []}",
			want: "pod shop/web cannot be evicted: no controller would make a replacement; move",
		},
		"emptyDir": {pod: "spec: {volumes: [{emptyDir: {}}]}", want: "--delete-emptydir-data"},
		"unmanaged, forced": {
			pod: "metadata: {ownerReferences: []}", options: Options{Force: true}, answers: []answer{then(vanish, nil)},
		},
		"budget holds": {answers: []answer{then(stay, busy), then(expire, busy)},
			want: "pod shop/web cannot be evicted under PodDisruptionBudget shop/keep: " +
				"Cannot evict pod It needs 2 healthy pods (time is up)"},
		"two budgets": {
			second:  "metadata: {name: other}",
			answers: []answer{then(stay, overlap)},
			want:    "more than one PodDisruptionBudget",
		},
		"an operator lifts its budget": {second: owned, answers: []answer{then(stay, overlap), then(vanish, nil)}},
		"an operator never does": {second: owned, answers: []answer{then(stay, overlap), then(expire, overlap)},
			want: "(time is up); its operator did not lift the PodDisruptionBudget"},
		"finalizer": {
			pod:     "metadata: {finalizers: [example.com/hold]}",
			answers: []answer{then(stay, nil)},
			want:    "with the finalizers example.com/hold",
		},
		"does not stop": {answers: []answer{then(stay, nil)}, want: "was evicted but has not stopped"},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithCancelCause(t.Context())
			defer cancel(nil)
			api := &apiServer{
				pod: layered[corev1.Pod](t, managedPod, test.pod), giveUp: func() { cancel(errors.New("time is up")) },
			}
			const keep = "{metadata: {namespace: shop, name: keep}, spec: {selector: {}}}"
			api.budgets = append(api.budgets, *layered[policyv1.PodDisruptionBudget](t, keep))
			if test.second != "" {
				api.budgets = append(api.budgets, *layered[policyv1.PodDisruptionBudget](t, keep, test.second))
			}
			api.evict = func(s *apiServer) *apierrors.StatusError {
				if s.evictions > len(test.answers) {
					return apierrors.NewBadRequest("one eviction too many")
				}
				return test.answers[s.evictions-1](s)
			}
			server := httptest.NewServer(api)
			client := kubernetes.NewForConfigOrDie(&rest.Config{
				Host: server.URL, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: "application/json"},
			})
			test.options.Timeout = time.Minute
			err := Drain(ctx, client, "a", test.options)
			server.Close()
			if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) ||
				api.evictions != len(test.answers) {
				t.Errorf("got %v after %d evictions, want %q after %d",
					err, api.evictions, test.want, len(test.answers))
			}
		})
	}
}

func TestManyPodsMakeOneShortFinding(t *testing.T) {
	found := obstacles{}
	for _, name := range strings.Fields("g f e d c b a") {
		found.add(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: name}}, reason{why: "why"})
	}
	if findings := found.findings(); len(findings) != 1 ||
		findings[0].Problem != "pods n/a, n/b, n/c, n/d, n/e and 2 more cannot be evicted: why" {
		t.Errorf("got %v", findings)
	}
}
