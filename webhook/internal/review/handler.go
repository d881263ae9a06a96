// Package review turns AdmissionReviews into calls of the rules, and their decisions into responses.
// It makes no API call.
package review

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/cpjoin/cpjoin/pkg/admission"
	"github.com/cpjoin/cpjoin/webhook/internal/report"
)

const (
	// maxBody has room for an update: two objects at the API server's own limit of 3 MiB.
	maxBody = 7 << 20
	// readTimeout is the longest that the API server can be told to wait for a webhook.
	readTimeout = 30 * time.Second
)

var reviewType = metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"}

// rule judges one request. It fails only if the request is malformed.
type rule func(*admissionv1.AdmissionRequest) (finding, error)

// NewHandler serves /mutate and /validate. cluster must not block.
func NewHandler(policy admission.Policy, cluster func() admission.Cluster, reporter report.Reporter) http.Handler {
	rules := rules{policy: policy, cluster: cluster}
	mux := http.NewServeMux()
	mux.Handle("POST /mutate", endpoint{path: "mutate", rule: rules.mutate, reporter: reporter})
	mux.Handle("POST /validate", endpoint{path: "validate", rule: rules.validate, reporter: reporter})
	return mux
}

type endpoint struct {
	path     string
	rule     rule
	reporter report.Reporter
}

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	start := time.Now()
	result := e.answer(w, r)
	report.Reviews.WithLabelValues(e.path, result).Inc()
	report.ReviewSeconds.WithLabelValues(e.path).Observe(time.Since(start).Seconds())
}

func (e endpoint) answer(w http.ResponseWriter, r *http.Request) (result string) {
	request, status, err := read(w, r)
	if err != nil {
		http.Error(w, report.Shorten(err.Error()), status)
		return "invalid"
	}
	found, err := e.rule(request)
	if err != nil {
		http.Error(w, report.Shorten(err.Error()), http.StatusBadRequest)
		return "invalid"
	}
	if request.DryRun == nil || !*request.DryRun {
		e.reporter.Report(report.Admission, found.object, found.Decision)
	}

	response := found.response(request.UID)
	w.Header().Set("Content-Type", "application/json")
	// This fails only when the API server has hung up, which it records itself.
	_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: reviewType, Response: response})
	switch {
	case !response.Allowed:
		return "denied"
	case response.Patch != nil:
		return "patched"
	}
	return "allowed"
}

// read returns the request in a review, or the HTTP status with which to refuse it.
func read(w http.ResponseWriter, r *http.Request) (*admissionv1.AdmissionRequest, int, error) {
	contentType := r.Header.Get("Content-Type")
	if mediaType, _, _ := mime.ParseMediaType(contentType); mediaType != "application/json" {
		return nil, http.StatusUnsupportedMediaType, fmt.Errorf("the Content-Type is %q, not application/json", contentType)
	}
	// A writer that has no deadlines has no slow client either.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(readTimeout))
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, http.StatusRequestEntityTooLarge, fmt.Errorf("the review is larger than %d bytes", maxBody)
	}
	if err != nil {
		return nil, http.StatusBadRequest, fmt.Errorf("reading the review: %w", err)
	}
	request, err := decode(body)
	return request, http.StatusBadRequest, err
}

func decode(body []byte) (*admissionv1.AdmissionRequest, error) {
	if len(body) == 0 {
		return nil, errors.New("the body is empty: send an AdmissionReview")
	}
	var review admissionv1.AdmissionReview
	if err := kjson.Unmarshal(body, &review); err != nil {
		return nil, fmt.Errorf("the body is not an AdmissionReview: %w", err)
	}
	if review.TypeMeta != reviewType {
		return nil, fmt.Errorf("the body has apiVersion %q and kind %q, not %s and %s",
			review.APIVersion, review.Kind, reviewType.APIVersion, reviewType.Kind)
	}
	if review.Request == nil || review.Request.UID == "" {
		return nil, errors.New("the review has no request.uid")
	}
	return review.Request, nil
}
