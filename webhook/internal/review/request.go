package review

import (
	"errors"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/cpjoin/cpjoin/pkg/admission"
)

// request is the part of an AdmissionRequest that the rules read. Decoding only that, in one pass,
// takes a fraction of the time that the API's own types do.
type request struct {
	UID       types.UID                 `json:"uid"`
	Kind      metav1.GroupVersionKind   `json:"kind"`
	Namespace string                    `json:"namespace"`
	Operation admissionv1.Operation     `json:"operation"`
	UserInfo  authenticationv1.UserInfo `json:"userInfo"`
	DryRun    bool                      `json:"dryRun"`
	Object    *object                   `json:"object"`
	OldObject *object                   `json:"oldObject"`
}

// object is a pod or a Node.
type object struct {
	Metadata struct {
		Name        string            `json:"name"`
		UID         types.UID         `json:"uid"`
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		NodeName   string `json:"nodeName"`
		Containers []struct {
			Name    string   `json:"name"`
			Command []string `json:"command"`
			Args    []string `json:"args"`
		} `json:"containers"`
	} `json:"spec"`
	Status struct {
		NodeInfo struct {
			KubeletVersion string `json:"kubeletVersion"`
		} `json:"nodeInfo"`
	} `json:"status"`
}

func decode(body []byte) (*request, error) {
	if len(body) == 0 {
		return nil, errors.New("the body is empty: send an AdmissionReview")
	}
	var review struct {
		metav1.TypeMeta
		Request *request `json:"request"`
	}
	if err := kjson.Unmarshal(body, &review); err != nil {
		return nil, fmt.Errorf("the body is not an AdmissionReview of a pod or a Node: %w", err)
	}
	switch request := review.Request; {
	case review.TypeMeta != reviewType:
		return nil, fmt.Errorf("the body has apiVersion %q and kind %q, not %s and %s",
			review.APIVersion, review.Kind, reviewType.APIVersion, reviewType.Kind)
	case request == nil || request.UID == "":
		return nil, errors.New("the review has no request.uid")
	case !request.writes() && request.Operation != admissionv1.Delete && request.Operation != admissionv1.Connect:
		return nil, fmt.Errorf("request.operation is %q, not CREATE, UPDATE, DELETE or CONNECT", request.Operation)
	case request.writes() && request.Object == nil:
		return nil, errors.New("the review has no request.object")
	case request.writes() && (request.Operation == admissionv1.Update) != (request.OldObject != nil):
		return nil, errors.New("an update must have request.oldObject, and a create must not")
	}
	return review.Request, nil
}

func (r *request) writes() bool {
	return r.Operation == admissionv1.Create || r.Operation == admissionv1.Update
}

func (o *object) pod(namespace string) *corev1.Pod {
	if o == nil {
		return nil
	}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: o.Metadata.Name, UID: o.Metadata.UID, Labels: o.Metadata.Labels,
			Annotations: o.Metadata.Annotations,
		},
		Spec: corev1.PodSpec{NodeName: o.Spec.NodeName},
	}
	for _, container := range o.Spec.Containers {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{
			Name: container.Name, Command: container.Command, Args: container.Args,
		})
	}
	return pod
}

func (o *object) node() admission.Node {
	if o == nil {
		return admission.Node{}
	}
	return admission.Node{Annotations: o.Metadata.Annotations, KubeletVersion: o.Status.NodeInfo.KubeletVersion}
}
