package host

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Outcome is what became of a container that was asked to start.
type Outcome struct {
	// ID is the container runtime's name for it, and is empty unless it runs.
	ID string
	// Unpulled says why its image cannot be had, and Failure why else it does not run.
	Unpulled, Failure string
}

// WithContainers starts a pod on the node, hands use each container's outcome by name, and deletes the pod.
// A *StartError says that the cluster or the node refused it. use must not start another pod on that node.
func (p *Pool) WithContainers(
	ctx context.Context, node string, containers []corev1.Container, volumes []corev1.Volume,
	use func(map[string]Outcome) error,
) error {
	pod := p.basePod("cpjoin-trial-", node)
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	pod.Spec.Containers, pod.Spec.Volumes = containers, volumes
	var (
		outcomes map[string]Outcome
		of       types.UID
		used     bool
	)
	err := p.visit(ctx, pod, func(pod *corev1.Pod) bool {
		if outcomes == nil || pod.UID != of {
			outcomes, of = map[string]Outcome{}, pod.UID
		}
		for _, status := range pod.Status.ContainerStatuses {
			if outcome, known := outcomeOf(status); known {
				outcomes[status.Name] = outcome
			}
		}
		return len(outcomes) == len(containers)
	}, func() error {
		used = true
		return use(outcomes)
	})
	if err != nil && !used {
		return fmt.Errorf("starting a rehearsal pod on %s: %w", node, err)
	}
	return err
}

func outcomeOf(status corev1.ContainerStatus) (Outcome, bool) {
	switch waiting, ended := status.State.Waiting, status.State.Terminated; {
	case status.State.Running != nil:
		_, id, _ := strings.Cut(status.ContainerID, "://")
		return Outcome{ID: id}, id != ""
	case ended != nil:
		return Outcome{
			Failure: strings.TrimSpace(fmt.Sprintf("it ended with status %d: %s", ended.ExitCode, ended.Message)),
		}, true
	case waiting != nil && pullFailed(waiting.Reason):
		return Outcome{Unpulled: cmp.Or(waiting.Message, waiting.Reason)}, true
	case waiting != nil && strings.HasSuffix(waiting.Reason, "Error"):
		return Outcome{Failure: waiting.Reason + ": " + waiting.Message}, true
	}
	return Outcome{}, false
}
