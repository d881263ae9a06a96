package staticpod

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func withThresholds(etcd, server int32) Manifests {
	manifests := Manifests{}
	for name, threshold := range map[string]int32{kubeadm.Etcd: etcd, kubeadm.APIServer: server} {
		manifests[name] = &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{Containers: []corev1.Container{{
				Name: name, StartupProbe: &corev1.Probe{FailureThreshold: threshold, PeriodSeconds: 10},
			}}},
		}
	}
	return manifests
}

func TestTheHealthTimeoutIsReadFromTheProbes(t *testing.T) {
	for _, c := range []struct {
		etcd, server     int32
		timeout, longest time.Duration
	}{{24, 24, 0, 4 * time.Minute}, {90, 90, 15 * time.Minute, 15 * time.Minute}, {90, 24, 0, 15 * time.Minute}} {
		if m := withThresholds(c.etcd, c.server); m.HealthTimeout() != c.timeout || m.LongestStartup() != c.longest {
			t.Errorf("%+v: got %s and %s", c, m.HealthTimeout(), m.LongestStartup())
		}
	}
}

func TestAllowStartupOnlyRaises(t *testing.T) {
	m := withThresholds(90, 24)
	if m.AllowStartup(4*time.Minute) || !m.AllowStartup(595*time.Second) ||
		StartupTime(m[kubeadm.Etcd]) != 15*time.Minute || StartupTime(m[kubeadm.APIServer]) != 10*time.Minute {
		t.Errorf("etcd has %s, and the API server %s", StartupTime(m[kubeadm.Etcd]), StartupTime(m[kubeadm.APIServer]))
	}
}
