package kubeadm

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// EndpointState says how a pod's endpoint annotation compares with its flags.
type EndpointState string

// The states of an endpoint annotation.
const (
	// EndpointFine is well formed, and the flags agree or give no address to compare with.
	EndpointFine EndpointState = "fine"
	// EndpointMissing is absent, and the flags say what it should be.
	EndpointMissing EndpointState = "missing"
	// EndpointMalformed is unusable to kubeadm, and the flags say what it should be.
	EndpointMalformed EndpointState = "malformed"
	// EndpointWrong is an etcd URL that the member does not advertise.
	EndpointWrong EndpointState = "wrong"
	// EndpointDiffers is an API server endpoint other than the flags'. That can be legitimate:
	// extraArgs change the flags but not the annotation.
	EndpointDiffers EndpointState = "differs"
	// EndpointUnderivable is absent or unusable, and the flags do not say what it should be.
	EndpointUnderivable EndpointState = "underivable"
)

// EndpointVerdict is the judgement of one pod's endpoint annotation.
type EndpointVerdict struct {
	State EndpointState
	// Key is the annotation's name.
	Key string
	// Want is the value that the flags give, or "" if they give none.
	Want string
	// Problem is a clause for people, such as "annotation K is missing". It is "" for EndpointFine.
	Problem string
}

// Repairable reports whether the annotation should be set to Want.
func (v EndpointVerdict) Repairable() bool {
	return v.State == EndpointMissing || v.State == EndpointMalformed || v.State == EndpointWrong
}

// EndpointComponent returns APIServer or Etcd if kubeadm would take a kube-system pod with these
// labels for that component, and otherwise "".
func EndpointComponent(labels map[string]string) string {
	component := labels[ComponentLabel]
	if labels[TierLabel] != ControlPlaneTier || EndpointAnnotation(component) == "" {
		return ""
	}
	return component
}

// EndpointAnnotation returns the name of a component's endpoint annotation, or "" if it has none.
func EndpointAnnotation(component string) string {
	switch component {
	case APIServer:
		return APIEndpointAnnotation
	case Etcd:
		return EtcdURLAnnotation
	}
	return ""
}

// JudgeEndpoint compares a pod's endpoint annotation with its flags. The pod may be a mirror pod or
// a manifest. A component that has no such annotation is always fine.
func JudgeEndpoint(component string, pod *corev1.Pod) EndpointVerdict {
	verdict := EndpointVerdict{State: EndpointFine, Key: EndpointAnnotation(component)}
	if verdict.Key == "" {
		return verdict
	}
	advertised, whyNot := advertisedEndpoints(component, pod)
	if whyNot == nil {
		verdict.Want = advertised[0]
	}

	value, present := pod.Annotations[verdict.Key]
	have, malformed := canonicalEndpoint(component, value)
	switch {
	case !present:
		verdict.State, verdict.Problem = EndpointMissing, fmt.Sprintf("annotation %s is missing", verdict.Key)
	case malformed != nil:
		verdict.State, verdict.Problem = EndpointMalformed,
			fmt.Sprintf("annotation %s is malformed: %v", verdict.Key, malformed)
	case whyNot != nil || slices.Contains(advertised, have):
		return verdict
	case component == Etcd:
		verdict.State = EndpointWrong
		verdict.Problem = fmt.Sprintf("annotation %s is %s, which is none of etcd's advertised client URLs",
			verdict.Key, value)
	default:
		verdict.State = EndpointDiffers
		verdict.Problem = fmt.Sprintf("annotation %s is %s, but the flags give %s", verdict.Key, value, verdict.Want)
	}
	if whyNot != nil {
		verdict.State = EndpointUnderivable
		verdict.Problem = fmt.Sprintf("%s, and cannot be derived: %v", verdict.Problem, whyNot)
	}
	return verdict
}

// canonicalEndpoint checks an annotation's value and spells it as advertisedEndpoints would.
func canonicalEndpoint(component, value string) (string, error) {
	if component == Etcd {
		parsed, err := parseEtcdURL(value)
		if err != nil || parsed.portless {
			return "", fmt.Errorf("%q is not one URL with a port, such as https://10.0.0.1:2379", value)
		}
		return parsed.String(), nil
	}
	endpoint, err := ParseAPIEndpoint(value)
	if err != nil {
		return "", err
	}
	return endpoint.String(), nil
}
