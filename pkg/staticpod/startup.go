package staticpod

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// kubeadm's startup probes look every probePeriod, for as long as controlPlaneComponentHealthCheck says.
const probePeriod, defaultStartup = 10 * time.Second, 4 * time.Minute

// StartupTime is how long the kubelet lets a pod's component start before it kills it, or 0 without a startup probe.
func StartupTime(pod *corev1.Pod) time.Duration {
	probe := kubeadm.ComponentContainer(pod, pod.Name).StartupProbe
	if probe == nil {
		return 0
	}
	return time.Duration(cmp.Or(probe.FailureThreshold, 3)*cmp.Or(probe.PeriodSeconds, 10)) * time.Second
}

// LongestStartup is the longest StartupTime among the manifests.
func (m Manifests) LongestStartup() (longest time.Duration) {
	for _, pod := range m {
		longest = max(longest, StartupTime(pod))
	}
	return longest
}

// HealthTimeout is the controlPlaneComponentHealthCheck that the manifests were made with, which kubeadm stores nowhere
// else. It is 0 for the default, and for probes that differ, since those were edited by hand.
func (m Manifests) HealthTimeout() time.Duration {
	longest := m.LongestStartup()
	for _, pod := range m {
		probe := kubeadm.ComponentContainer(pod, pod.Name).StartupProbe
		if probe == nil || time.Duration(probe.FailureThreshold)*probePeriod != longest {
			return 0
		}
	}
	if longest == defaultStartup {
		return 0
	}
	return longest
}

// AllowStartup raises the probes to what that controlPlaneComponentHealthCheck would give, and reports a change.
func (m Manifests) AllowStartup(timeout time.Duration) (raised bool) {
	for _, pod := range m {
		if probe := kubeadm.ComponentContainer(pod, pod.Name).StartupProbe; probe != nil && StartupTime(pod) < timeout {
			period := time.Duration(cmp.Or(probe.PeriodSeconds, 10)) * time.Second
			probe.FailureThreshold, raised = int32((timeout+period-1)/period), true
		}
	}
	return raised
}
