package review

import (
	"encoding/json"
	"net/http"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cpjoin/cpjoin/pkg/admission"
	"github.com/cpjoin/cpjoin/webhook/internal/report"
)

// finding is a decision and the object that it is about.
type finding struct {
	admission.Decision
	object *corev1.ObjectReference
}

func (f finding) response(uid types.UID) *admissionv1.AdmissionResponse {
	response := &admissionv1.AdmissionResponse{UID: uid, Allowed: f.Action != admission.Deny}
	message := report.Shorten(f.Message)
	switch f.Action {
	case admission.Deny:
		response.Result = &metav1.Status{
			Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: message,
		}
	case admission.Set, admission.Remove:
		response.Patch, response.PatchType = f.patch(), new(admissionv1.PatchTypeJSONPatch)
		fallthrough
	case admission.Warn:
		response.Warnings = []string{"cpjoin: " + message}
	}
	return response
}

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

// patch returns the JSON patch that carries out the decision.
// It can count on the annotations map: only mirror pods are repaired, and they have an annotation.
func (f finding) patch() []byte {
	operation := map[string]string{"op": "remove", "path": "/metadata/annotations/" + pointerEscaper.Replace(f.Key)}
	if f.Action == admission.Set {
		operation["op"], operation["value"] = "add", f.Value
	}
	patch, _ := json.Marshal([]map[string]string{operation}) // Strings always marshal.
	return patch
}
