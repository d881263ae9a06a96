package host

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A program refuses its configuration at once. One that is still there after this has taken it, though its
// probe may wait for what a network policy allows only the workload's own pods.
const survivalTime = 10 * time.Second

// TryPod runs a copy of a workload's pod, which has one container, until that is ready, has failed or has survived.
// The copy has none of the workload's labels, and takes no port, resources or priority on the node.
func (p *Pool) TryPod(ctx context.Context, node string, workload corev1.PodSpec) (Outcome, error) {
	pod, spec := p.basePod("cpjoin-trial-", node), workload.DeepCopy()
	spec.NodeName, spec.RestartPolicy, spec.Tolerations = node, corev1.RestartPolicyNever, pod.Spec.Tolerations
	spec.ActiveDeadlineSeconds = pod.Spec.ActiveDeadlineSeconds
	spec.TerminationGracePeriodSeconds = pod.Spec.TerminationGracePeriodSeconds
	spec.PriorityClassName, spec.Priority, spec.Resources, spec.Affinity = "", nil, nil, nil
	container := &spec.Containers[0]
	container.Resources, container.LivenessProbe, container.StartupProbe = corev1.ResourceRequirements{}, nil, nil
	container.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	for i := range container.Ports {
		container.Ports[i].HostPort = 0
	}
	if probe := container.ReadinessProbe; probe != nil {
		probe.InitialDelaySeconds, probe.PeriodSeconds = 0, 1
	}
	pod.Spec = *spec

	var (
		outcome Outcome
		running time.Time
	)
	err := p.visit(ctx, pod, func(pod *corev1.Pod) bool {
		for _, status := range pod.Status.ContainerStatuses {
			if status.Name != container.Name {
				continue
			}
			var known bool
			outcome, known = outcomeOf(status)
			if outcome.ID == "" {
				return known
			}
			if running.IsZero() {
				running = time.Now()
			}
			return status.Ready && container.ReadinessProbe != nil || time.Since(running) > survivalTime
		}
		return false
	}, func() error { return nil })
	return outcome, err
}
