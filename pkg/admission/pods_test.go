package admission

import (
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const etcdURL = "https://10.0.0.1:2379"

var (
	kubelet = authenticationv1.UserInfo{Username: "system:node:cp1", Groups: []string{"system:nodes"}}
	admin   = authenticationv1.UserInfo{Username: "admin", Groups: []string{"system:masters"}}
)

type edit func(*corev1.Pod)

func etcdPod(edits ...edit) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:   "kube-system",
			Labels:      map[string]string{"component": "etcd", "tier": "control-plane"},
			Annotations: map[string]string{corev1.MirrorPodAnnotationKey: "hash", kubeadm.EtcdURLAnnotation: etcdURL},
		},
		Spec: corev1.PodSpec{
			NodeName:   "cp1",
			Containers: []corev1.Container{{Command: []string{"etcd", "--advertise-client-urls=" + etcdURL}}},
		},
	}
	for _, apply := range edits {
		apply(pod)
	}
	return pod
}

func missing(pod *corev1.Pod)    { delete(pod.Annotations, kubeadm.EtcdURLAnnotation) }
func malformed(pod *corev1.Pod)  { pod.Annotations[kubeadm.EtcdURLAnnotation] = "junk" }
func wrongPort(pod *corev1.Pod)  { pod.Annotations[kubeadm.EtcdURLAnnotation] = "https://10.0.0.1:1" }
func noFlags(pod *corev1.Pod)    { pod.Spec.Containers[0].Command = nil }
func ordinary(pod *corev1.Pod)   { delete(pod.Annotations, corev1.MirrorPodAnnotationKey) }
func unlabelled(pod *corev1.Pod) { pod.Labels = nil }
func elsewhere(pod *corev1.Pod)  { pod.Namespace = "default" }
func otherNode(pod *corev1.Pod)  { pod.Spec.NodeName = "cp2" }

func apiServer(endpoint string) edit {
	return func(pod *corev1.Pod) {
		pod.Labels["component"] = kubeadm.APIServer
		pod.Annotations[kubeadm.APIEndpointAnnotation] = endpoint
		pod.Spec.Containers[0].Command = []string{"kube-apiserver", "--advertise-address=10.0.0.1"}
	}
}

func summary(decision Decision) string {
	return strings.TrimSpace(strings.Join([]string{string(decision.Action), string(decision.Reason), decision.Value},
		" "))
}

func TestPodRules(t *testing.T) {
	const repaired = "set EndpointRepaired " + etcdURL
	create := func(user authenticationv1.UserInfo, edits ...edit) PodRequest {
		return PodRequest{User: user, Pod: etcdPod(edits...)}
	}
	update := func(old, pod *corev1.Pod) PodRequest { return PodRequest{User: admin, Old: old, Pod: pod} }

	for _, tc := range []struct {
		name             string
		request          PodRequest
		mutate, validate string
		strict           string // ValidatePod in strict mode, where it differs
	}{
		{name: "healthy mirror", request: create(kubelet)},
		{name: "missing", request: create(kubelet, missing), mutate: repaired},
		{name: "malformed", request: create(kubelet, malformed), mutate: repaired},
		{name: "wrong", request: create(kubelet, wrongPort), mutate: repaired},
		{
			name: "underivable", request: create(kubelet, missing, noFlags), validate: "warn EndpointUnderivable",
			strict: "deny EndpointUnderivable",
		},
		{
			name:    "API server malformed",
			request: create(kubelet, apiServer("cp1")),
			mutate:  "set EndpointRepaired 10.0.0.1:6443",
		},
		{
			name:     "API server differs",
			request:  create(kubelet, apiServer("10.0.0.9:6443")),
			validate: "warn EndpointDiffers",
		},

		{name: "impostor", request: create(admin, ordinary, missing), validate: "deny ImpostorPod"},
		{name: "mirror annotation from a user", request: create(admin, missing), validate: "deny ImpostorPod"},
		{name: "mirror from another kubelet", request: create(kubelet, otherNode), validate: "deny ImpostorPod"},
		{
			name:     "node name without the group",
			request:  create(authenticationv1.UserInfo{Username: kubelet.Username}),
			validate: "deny ImpostorPod",
		},
		{name: "other namespace", request: create(admin, ordinary, elsewhere)},
		{name: "other labels", request: create(admin, ordinary, unlabelled)},

		{name: "harmless update", request: update(etcdPod(), etcdPod())},
		{name: "update removes", request: update(etcdPod(), etcdPod(missing)), validate: "deny EndpointCorrupted"},
		{name: "update corrupts", request: update(etcdPod(), etcdPod(malformed)), validate: "deny EndpointCorrupted"},
		{name: "update misdirects", request: update(etcdPod(), etcdPod(wrongPort)), validate: "deny EndpointCorrupted"},
		{
			name:     "update removes the underivable",
			request:  update(etcdPod(noFlags), etcdPod(noFlags, missing)),
			validate: "deny EndpointCorrupted",
		},
		{
			name:     "update removes labels too",
			request:  update(etcdPod(), etcdPod(missing, unlabelled)),
			validate: "deny EndpointCorrupted",
		},
		{
			name:     "update removes only labels",
			request:  update(etcdPod(), etcdPod(unlabelled)),
			validate: "warn LabelsRemoved",
		},
		{name: "update restores labels", request: update(etcdPod(unlabelled), etcdPod())},
		{
			name:     "update labels another mirror",
			request:  update(etcdPod(unlabelled, missing, noFlags), etcdPod(missing, noFlags)),
			validate: "deny EndpointCorrupted",
		},
		{name: "update of a broken pod", request: update(etcdPod(missing), etcdPod(missing)), mutate: repaired},
		{
			name:     "update of an underivable pod",
			request:  update(etcdPod(missing, noFlags), etcdPod(missing, noFlags)),
			validate: "warn EndpointUnderivable",
		},
		{
			name:     "update moves the API endpoint",
			request:  update(etcdPod(apiServer("10.0.0.1:6443")), etcdPod(apiServer("10.0.0.9:6443"))),
			validate: "warn EndpointDiffers",
		},
		{
			name:     "update makes an impostor",
			request:  update(etcdPod(ordinary, unlabelled), etcdPod(ordinary)),
			validate: "deny ImpostorPod",
		},
		{
			name:     "update of an impostor",
			request:  update(etcdPod(ordinary), etcdPod(ordinary, missing)),
			validate: "warn ImpostorPod",
		},
		{name: "update cures an impostor", request: update(etcdPod(ordinary), etcdPod(ordinary, unlabelled))},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if tc.strict == "" {
				tc.strict = tc.validate
			}
			for mode, validate := range map[Mode]string{Enforce: tc.validate, Strict: tc.strict} {
				policy := Policy{Mode: mode}
				if got := summary(policy.MutatePod(tc.request)); got != tc.mutate {
					t.Errorf("%s: mutate gave %q, want %q", mode, got, tc.mutate)
				}
				if got := summary(policy.ValidatePod(tc.request)); got != validate {
					t.Errorf("%s: validate gave %q, want %q", mode, got, validate)
				}
			}
			for _, rule := range []func(Policy, PodRequest) Decision{Policy.MutatePod, Policy.ValidatePod} {
				audit, enforce := rule(Policy{Mode: Audit}, tc.request), rule(Policy{Mode: Enforce}, tc.request)
				if audit.Reason != enforce.Reason || (audit.Reason != "" && audit.Action != Warn) {
					t.Errorf("audit gave %q where enforce gave %q", summary(audit), summary(enforce))
				}
			}
		})
	}
}

func TestSweepPod(t *testing.T) {
	for want, pod := range map[string]*corev1.Pod{
		"":                                etcdPod(),
		"set EndpointRepaired " + etcdURL: etcdPod(missing),
		"warn EndpointUnderivable":        etcdPod(missing, noFlags),
		"warn ImpostorPod":                etcdPod(ordinary, missing),
	} {
		if got := summary(Policy{Mode: Strict}.SweepPod(pod)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	audit := Policy{Mode: Audit}.SweepPod(etcdPod(missing))
	if audit.Action != Warn || !strings.Contains(audit.Message, "kubectl cpjoin migrate-config") {
		t.Errorf("audit gave %+v", audit)
	}
}

func TestPolicyValidate(t *testing.T) {
	for policy, valid := range map[Policy]bool{
		{Audit, RemoveNever}: true, {"Audit", RemoveNever}: false, {Enforce, ""}: false,
	} {
		if err := policy.Validate(); (err == nil) != valid {
			t.Errorf("%+v: %v", policy, err)
		}
	}
}
