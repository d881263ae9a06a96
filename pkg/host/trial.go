package host

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/internal/await"
)

// Outcome is what became of a container that was asked to start.
type Outcome struct {
	// ID is the container runtime's name for it, and is empty unless it runs.
	ID string
	// Unpulled says why its image cannot be had, and Failure why else it does not run.
	Unpulled, Failure string
}

// WithContainers starts a pod on the node, hands use each container's outcome by name, and deletes the pod.
// A *StartError says that the cluster refused it.
func (p *Pool) WithContainers(ctx context.Context, node string, containers []corev1.Container, volumes []corev1.Volume, use func(map[string]Outcome) error) (err error) {
	pod := p.basePod("cpjoin-trial-", node)
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	pod.Spec.Containers, pod.Spec.Volumes = containers, volumes
	name, err := p.create(ctx, pod)
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 15*time.Second)
		defer cancel()
		if failure := p.delete(ctx, p.options.Namespace, name); err == nil {
			err = failure
		}
	}()
	outcomes := map[string]Outcome{}
	starting, cancel := context.WithTimeout(ctx, pullTimeout)
	defer cancel()
	err = await.Pod(starting, p.client, p.options.Namespace, name, func(pod *corev1.Pod) (bool, error) {
		if pod == nil {
			return false, fmt.Errorf("pod %s was deleted", name)
		}
		if pod.Status.Reason != "" {
			return false, fmt.Errorf("the kubelet rejected pod %s: %s", name, pod.Status.Message)
		}
		for _, status := range pod.Status.ContainerStatuses {
			if outcome, known := outcomeOf(status); known {
				outcomes[status.Name] = outcome
			}
		}
		return len(outcomes) == len(containers), nil
	})
	if err != nil {
		return fmt.Errorf("starting a trial pod on %s: %w", node, err)
	}
	return use(outcomes)
}

func outcomeOf(status corev1.ContainerStatus) (Outcome, bool) {
	switch waiting, ended := status.State.Waiting, status.State.Terminated; {
	case status.State.Running != nil:
		_, id, _ := strings.Cut(status.ContainerID, "://")
		return Outcome{ID: id}, id != ""
	case ended != nil:
		return Outcome{Failure: strings.TrimSpace(fmt.Sprintf("it ended with status %d: %s", ended.ExitCode, ended.Message))}, true
	case waiting != nil && pullFailed(waiting.Reason):
		return Outcome{Unpulled: cmp.Or(waiting.Message, waiting.Reason)}, true
	case waiting != nil && strings.HasSuffix(waiting.Reason, "Error"):
		return Outcome{Failure: waiting.Reason + ": " + waiting.Message}, true
	}
	return Outcome{}, false
}
