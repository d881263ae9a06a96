package review

import (
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/cpjoin/cpjoin/pkg/admission"
	"github.com/cpjoin/cpjoin/webhook/internal/report"
)

var (
	podKind  = metav1.GroupVersionKind{Version: "v1", Kind: "Pod"}
	nodeKind = metav1.GroupVersionKind{Version: "v1", Kind: "Node"}
)

// rules sends each kind to its rule. Whatever has no rule is admitted.
type rules struct {
	policy  admission.Policy
	cluster func() admission.Cluster
}

func (r rules) mutate(request *admissionv1.AdmissionRequest) (finding, error) {
	if request.Kind == nodeKind && writes(request) {
		return r.judgeNode(request)
	}
	return judgePod(request, r.policy.MutatePod)
}

func (r rules) validate(request *admissionv1.AdmissionRequest) (finding, error) {
	return judgePod(request, r.policy.ValidatePod)
}

func judgePod(request *admissionv1.AdmissionRequest, rule func(admission.PodRequest) admission.Decision) (finding, error) {
	if request.Kind != podKind || !writes(request) {
		return finding{}, nil
	}
	pod, old, err := objects[corev1.Pod](request)
	if err != nil {
		return finding{}, err
	}
	pod.Namespace = request.Namespace
	return finding{Decision: rule(admission.PodRequest{User: request.UserInfo, Pod: pod, Old: old}), object: report.Pod(pod)}, nil
}

// node is the little that is needed of a Node, whose status can list hundreds of images.
type node struct {
	Metadata struct {
		Name        string            `json:"name"`
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
	Status struct {
		NodeInfo struct {
			KubeletVersion string `json:"kubeletVersion"`
		} `json:"nodeInfo"`
	} `json:"status"`
}

func (n *node) facts() admission.Node {
	if n == nil {
		return admission.Node{}
	}
	return admission.Node{Annotations: n.Metadata.Annotations, KubeletVersion: n.Status.NodeInfo.KubeletVersion}
}

func (r rules) judgeNode(request *admissionv1.AdmissionRequest) (finding, error) {
	current, old, err := objects[node](request)
	if err != nil {
		return finding{}, err
	}
	facts := current.facts()
	if old != nil {
		// The API server discards the status that an update brings, but only after mutation.
		facts.KubeletVersion = old.facts().KubeletVersion
	}
	return finding{Decision: r.policy.MutateNode(r.cluster(), old.facts(), facts), object: report.Node(current.Metadata.Name)}, nil
}

func writes(request *admissionv1.AdmissionRequest) bool {
	return request.Operation == admissionv1.Create || request.Operation == admissionv1.Update
}

// objects decodes a request's object and, for an update, the old one.
func objects[T any](request *admissionv1.AdmissionRequest) (object, old *T, err error) {
	if object, err = decodeObject[T]("object", request.Object.Raw); err != nil || request.Operation == admissionv1.Create {
		return object, nil, err
	}
	old, err = decodeObject[T]("oldObject", request.OldObject.Raw)
	return object, old, err
}

func decodeObject[T any](field string, raw []byte) (*T, error) {
	if len(raw) == 0 {
		return nil, fmt.Errorf("the review has no request.%s", field)
	}
	object := new(T)
	if err := kjson.Unmarshal(raw, object); err != nil {
		return nil, fmt.Errorf("request.%s is not of the request's kind: %w", field, err)
	}
	return object, nil
}
