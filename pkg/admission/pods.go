package admission

import (
	"cmp"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// PodRequest is a create or an update of a pod.
type PodRequest struct {
	User authenticationv1.UserInfo
	Pod  *corev1.Pod
	// Old is the pod before an update, and nil on create.
	Old *corev1.Pod
}

// MutatePod repairs a mirror pod's endpoint annotation.
func (p Policy) MutatePod(request PodRequest) Decision {
	component := componentOf(request.Pod)
	if component == "" || !p.isMirror(request) {
		return Decision{}
	}
	verdict := kubeadm.JudgeEndpoint(component, request.Pod)
	// An update that does the damage is left for ValidatePod to refuse, so that its author learns of it.
	if !verdict.Repairable() || (request.Old != nil && request.spoils(component, verdict)) {
		return Decision{}
	}
	return p.repair(verdict)
}

// ValidatePod refuses what would make kubeadm's discovery of the control plane fail.
func (p Policy) ValidatePod(request PodRequest) Decision {
	component, oldComponent := componentOf(request.Pod), componentOf(request.Old)
	if !p.isMirror(request) {
		switch component {
		case "":
			return Decision{}
		case oldComponent: // Refusing updates would only get in the way of its deletion.
			return impostor(component, Warn)
		}
		return p.limit(impostor(component, Deny))
	}

	judged := cmp.Or(component, oldComponent)
	verdict := kubeadm.JudgeEndpoint(judged, request.Pod)
	switch {
	case request.Old != nil && request.spoils(judged, verdict):
		return p.limit(Decision{Reason: EndpointCorrupted, Action: Deny,
			Message: fmt.Sprintf("kubeadm join and upgrade would fail after this update: %s", verdict.Problem)})
	case oldComponent != "" && component != oldComponent:
		return Decision{Reason: LabelsRemoved, Action: Warn,
			Message: fmt.Sprintf(
				"kubeadm cannot find this pod without the labels %s; delete it, and the kubelet makes a new one",
				labelsOf(oldComponent))}
	case request.Old == nil && p.Mode == Strict && verdict.State == kubeadm.EndpointUnderivable:
		denial := remark(verdict)
		denial.Action = Deny
		return denial
	}
	return remark(verdict)
}

// SweepPod judges a pod that already exists. It never denies.
func (p Policy) SweepPod(pod *corev1.Pod) Decision {
	component := componentOf(pod)
	if component == "" {
		return Decision{}
	}
	if !looksLikeMirror(pod) {
		return impostor(component, Warn)
	}
	verdict := kubeadm.JudgeEndpoint(component, pod)
	if verdict.Repairable() {
		return p.repair(verdict)
	}
	return remark(verdict)
}

func (p Policy) repair(verdict kubeadm.EndpointVerdict) Decision {
	return p.limit(Decision{Reason: EndpointRepaired, Action: Set, Key: verdict.Key, Value: verdict.Want,
		Message: fmt.Sprintf("set the mirror pod's endpoint to %s, because %s; "+
			"`kubectl cpjoin migrate-config` fixes the manifest itself",
			verdict.Want, verdict.Problem)})
}

// remark reports the states that no repair can settle.
func remark(verdict kubeadm.EndpointVerdict) Decision {
	switch verdict.State {
	case kubeadm.EndpointDiffers:
		return Decision{
			Reason:  EndpointDiffers,
			Action:  Warn,
			Message: verdict.Problem + "; left as it is, since extraArgs can make that right",
		}
	case kubeadm.EndpointUnderivable:
		return Decision{
			Reason:  EndpointUnderivable,
			Action:  Warn,
			Message: verdict.Problem + "; kubeadm needs it, so add it to the manifest",
		}
	}
	return Decision{}
}

func impostor(component string, action Action) Decision {
	return Decision{Reason: ImpostorPod, Action: action, Message: fmt.Sprintf(
		"only a kubelet's own mirror pod may carry the labels %s in kube-system: kubeadm would take this pod for %s, "+
			"and joins and upgrades would fail; use other labels",
		labelsOf(component), component)}
}

func labelsOf(component string) string {
	return fmt.Sprintf("%s=%s,%s=%s", kubeadm.ComponentLabel, component, kubeadm.TierLabel, kubeadm.ControlPlaneTier)
}

func componentOf(pod *corev1.Pod) string {
	if pod == nil || pod.Namespace != metav1.NamespaceSystem {
		return ""
	}
	return kubeadm.EndpointComponent(pod.Labels)
}

// spoils reports whether an update gives kubeadm an unusable annotation where it had no such trouble.
func (r PodRequest) spoils(component string, now kubeadm.EndpointVerdict) bool {
	if usable(now) {
		return false
	}
	if componentOf(r.Old) != component {
		return true
	}
	return usable(kubeadm.JudgeEndpoint(component, r.Old))
}

func usable(verdict kubeadm.EndpointVerdict) bool {
	return verdict.State == kubeadm.EndpointFine || verdict.State == kubeadm.EndpointDiffers
}
