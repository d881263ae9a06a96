package admission

import (
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
)

func fromKubelet(pod *corev1.Pod) {
	pod.Name, pod.Annotations["kubernetes.io/config.hash"] = "etcd-cp1", "hash"
}

func TestAKubeletMayHaveAnyCredentials(t *testing.T) {
	for _, user := range []authenticationv1.UserInfo{
		admin, {Username: "kubelet", Groups: []string{"system:nodes"}},
		{Username: "system:node:cp1.example.com", Groups: []string{"system:nodes"}},
	} {
		for mode, want := range map[Mode]string{Enforce: "", Audit: "", Strict: "deny ImpostorPod"} {
			if got := summary(
				Policy{Mode: mode}.ValidatePod(PodRequest{User: user, Pod: etcdPod(fromKubelet)})); got != want {
				t.Errorf("%s as %s: got %q, want %q", mode, user.Username, got, want)
			}
		}
		got := summary(Policy{Mode: Enforce}.MutatePod(PodRequest{User: user, Pod: etcdPod(fromKubelet, missing)}))
		if got != "set EndpointRepaired "+etcdURL {
			t.Errorf("as %s, a missing annotation gave %q", user.Username, got)
		}
	}
}

func TestWhatNoKubeletMakesIsDenied(t *testing.T) {
	for name, change := range map[string]edit{
		"another name":   func(pod *corev1.Pod) { pod.Name = "etcd-cp1-debug" },
		"another hash":   func(pod *corev1.Pod) { pod.Annotations[corev1.MirrorPodAnnotationKey] = "x" },
		"another node":   otherNode,
		"no mirror mark": ordinary,
	} {
		got := summary(Policy{Mode: Enforce}.ValidatePod(PodRequest{User: admin, Pod: etcdPod(fromKubelet, change)}))
		if got != "deny ImpostorPod" {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
