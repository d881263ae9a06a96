package staticpod

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func TestOnlyTheDefaultSignerIsBlanked(t *testing.T) {
	const certificate, key = "--cluster-signing-cert-file=", " --cluster-signing-key-file="
	for given, want := range map[string]string{
		certificate + "/pki/ca.crt" + key + "/pki/ca.key":     certificate + key,
		certificate + "/pki/mine.crt" + key + "/pki/mine.key": certificate + "/pki/mine.crt" + key + "/pki/mine.key",
		certificate + "/pki/ca.crt" + key + "/vault/ca.key":   certificate + "/pki/ca.crt" + key + "/vault/ca.key",
	} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Command: strings.Fields(given)}}}}
		WithoutDefaultSigner(pod, kubeadm.ClusterConfiguration{CertificatesDir: "/pki"})
		if got := strings.Join(pod.Spec.Containers[0].Command, " "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
