package review

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"

	"github.com/cpjoin/cpjoin/pkg/admission"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/webhook/internal/report"
)

const (
	brokenEtcd = `{"metadata": {"name": "etcd-cp1", "labels": {"component": "etcd", "tier": "control-plane"},
		"annotations": {"kubernetes.io/config.mirror": "hash"}},
		"spec": {"nodeName": "cp1", "containers": [{"command": ["etcd", "--advertise-client-urls=https://10.0.0.1:2379"]}]}}`
	newNode = `{"metadata": {"name": "cp1", "annotations": {"kubeadm.alpha.kubernetes.io/cri-socket": "unix:///x.sock"}},
		"status": {"nodeInfo": {"kubeletVersion": "v1.37.0"}}}`
	byKubelet = `"userInfo": {"username": "system:node:cp1", "groups": ["system:nodes"]},`
)

func reviewOf(kind, operation, extra, object string) string {
	return `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "42", "namespace": "kube-system",
		"kind": {"version": "v1", "kind": "` + kind + `"}, "operation": "` + operation + `", ` + extra + ` "object": ` +
		object + `}}`
}

func post(t *testing.T, events record.EventRecorder, path, contentType, body string) *httptest.ResponseRecorder {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	cluster, err := admission.NewCluster("v1.37.0", nil)
	if err != nil {
		t.Fatal(err)
	}
	policy := admission.Policy{Mode: admission.Enforce, Removal: admission.RemoveVerified}
	request := httptest.NewRequest(http.MethodPost, path, strings.NewReader(body))
	request.Header.Set("Content-Type", contentType)
	recorder := httptest.NewRecorder()
	NewHandler(policy, func() admission.Cluster { return cluster }, report.Reporter{Events: events}).ServeHTTP(recorder,
		request)
	return recorder
}

func responseIn(t *testing.T, recorder *httptest.ResponseRecorder) *admissionv1.AdmissionResponse {
	t.Helper()
	var review admissionv1.AdmissionReview
	if err := json.Unmarshal(recorder.Body.Bytes(), &review); err != nil || review.TypeMeta != reviewType ||
		review.Response == nil {
		t.Fatalf("status %d, body %s", recorder.Code, recorder.Body)
	}
	return review.Response
}

func annotationsAfter(t *testing.T, object []byte, response *admissionv1.AdmissionResponse) map[string]string {
	t.Helper()
	patch, err := jsonpatch.DecodePatch(response.Patch)
	if err == nil {
		object, err = patch.Apply(object)
	}
	var patched metav1.PartialObjectMetadata
	if err == nil {
		err = json.Unmarshal(object, &patched)
	}
	if err != nil {
		t.Fatalf("patch %q: %v", response.Patch, err)
	}
	return patched.Annotations
}

func TestRepairIsPatchedAlwaysAndReportedUnlessDryRun(t *testing.T) {
	for extra, wantEvents := range map[string]int{byKubelet: 1, byKubelet + `"dryRun": true,`: 0} {
		events := record.NewFakeRecorder(9)
		response := responseIn(t, post(t, events, "/mutate?timeout=5s", "application/json; charset=utf-8",
			reviewOf("Pod", "CREATE", extra, brokenEtcd)))
		if got := annotationsAfter(t, []byte(brokenEtcd),
			response)[kubeadm.EtcdURLAnnotation]; got != "https://10.0.0.1:2379" || !response.Allowed ||
			response.UID != "42" {
			t.Errorf("annotation %q from %+v", got, response)
		}
		if len(events.Events) != wantEvents {
			t.Errorf("%s: %d Events, want %d", extra, len(events.Events), wantEvents)
		}
	}
}

func TestImpostorIsDenied(t *testing.T) {
	response := responseIn(t,
		post(t, &record.FakeRecorder{}, "/validate", "application/json", reviewOf("Pod", "CREATE", "", brokenEtcd)))
	if response.Allowed || response.Result.Code != http.StatusForbidden ||
		!strings.Contains(response.Result.Message, "use other labels") {
		t.Errorf("got %+v", response)
	}
}

func TestNodeVersionComesFromTheStoredNode(t *testing.T) {
	response := responseIn(t,
		post(t, &record.FakeRecorder{}, "/mutate", "application/json", reviewOf("Node", "CREATE", "", newNode)))
	if left := annotationsAfter(t, []byte(newNode), response); len(left) != 0 {
		t.Errorf("left %v", left)
	}
	older := `"oldObject": ` + strings.Replace(newNode, "v1.37.0", "v1.36.0", 1) + ","
	response = responseIn(t,
		post(t, &record.FakeRecorder{}, "/mutate", "application/json", reviewOf("Node", "UPDATE", older, newNode)))
	if response.Patch != nil {
		t.Errorf("patched a 1.36 node: %s", response.Patch)
	}
}

func TestWhatHasNoRuleIsAdmitted(t *testing.T) {
	for _, body := range []string{reviewOf("Pod", "DELETE", "", "null"), reviewOf("Secret", "CREATE", "", "{}")} {
		if response := responseIn(t, post(t, nil, "/validate", "application/json", body)); !response.Allowed {
			t.Errorf("denied %s", body)
		}
	}
}

func TestBadReviews(t *testing.T) {
	for _, tc := range []struct {
		contentType, body string
		status            int
		says              string
	}{
		{"application/json", "", 400, "empty"},
		{"application/json", "{", 400, "not an AdmissionReview"},
		{"application/json", "null", 400, "apiVersion"},
		{"application/json", `{"apiVersion": "admission.k8s.io/v1beta1", "kind": "AdmissionReview"}`, 400, "v1beta1"},
		{"application/json", `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}`, 400, "no request"},
		{"application/json", reviewOf("Pod", "", "", brokenEtcd), 400, "request.operation"},
		{"application/json", reviewOf("Pod", "CREATE", "", "null"), 400, "no request.object"},
		{"application/json", reviewOf("Node", "UPDATE", "", newNode), 400, "request.oldObject"},
		{"application/json", reviewOf("Pod", "CREATE", "", `{"spec": 7}`), 400, "request.object.spec"},
		{"application/json", strings.Repeat(" ", maxBody+1), 413, "larger than"},
		{"text/plain", "{}", 415, "application/json"},
	} {
		if got := post(t, nil, "/mutate", tc.contentType, tc.body); got.Code != tc.status ||
			!strings.Contains(got.Body.String(), tc.says) {
			t.Errorf("%.80q: got %d %q, want %d and %q", tc.body, got.Code, got.Body, tc.status, tc.says)
		}
	}
}

func FuzzReview(f *testing.F) {
	for _, mutate := range []bool{true, false} {
		f.Add(mutate, reviewOf("Pod", "CREATE", byKubelet, brokenEtcd))
		f.Add(mutate, reviewOf("Pod", "UPDATE", `"oldObject": `+brokenEtcd+",", brokenEtcd))
		f.Add(mutate, reviewOf("Node", "UPDATE", `"oldObject": `+newNode+",", newNode))
	}
	f.Fuzz(func(t *testing.T, mutate bool, body string) {
		path := "/validate"
		if mutate {
			path = "/mutate"
		}
		recorder := post(t, &record.FakeRecorder{}, path, "application/json", body)
		if recorder.Code == http.StatusBadRequest {
			return
		}
		response := responseIn(t, recorder)
		if response.UID == "" || (mutate && !response.Allowed) || (!mutate && response.Patch != nil) {
			t.Errorf("%s gave %+v", path, response)
		}
	})
}
