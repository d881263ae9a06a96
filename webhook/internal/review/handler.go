// Package review turns AdmissionReviews into calls of the rules, and their decisions into responses.
// It makes no API call.
package review

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/admission"
	"github.com/cpjoin/cpjoin/webhook/internal/report"
)

// maxBody bounds a request's size. It has room for an update: two objects at the API server's own limit of 3 MiB.
const maxBody = 7 << 20

// usualBody is as much as is set aside on the word of Content-Length alone.
const usualBody = 64 << 10

var reviewType = metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"}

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
	rule     func(*request) finding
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
	found := e.rule(request)
	if !request.DryRun {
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
func read(w http.ResponseWriter, r *http.Request) (*request, int, error) {
	contentType := r.Header.Get("Content-Type")
	if mediaType, _, _ := mime.ParseMediaType(contentType); mediaType != "application/json" {
		return nil, http.StatusUnsupportedMediaType,
			fmt.Errorf("the Content-Type is %q, not application/json", contentType)
	}
	var body bytes.Buffer
	body.Grow(int(min(r.ContentLength, usualBody)) + bytes.MinRead)
	_, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, maxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, http.StatusRequestEntityTooLarge, fmt.Errorf("the review is larger than %d bytes", maxBody)
	}
	if err != nil {
		return nil, http.StatusBadRequest, fmt.Errorf("reading the review: %w", err)
	}
	request, err := decode(body.Bytes())
	return request, http.StatusBadRequest, err
}
