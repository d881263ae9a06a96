package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/internal/await"
	"github.com/cpjoin/cpjoin/internal/retry"
)

const (
	// A working kubelet takes a pod up within a second or two; only pulling the image takes longer.
	noticeTimeout = 20 * time.Second
	startTimeout  = 2 * time.Minute
)

// Reason says why a node cannot be reached.
type Reason int

// The ways in which a helper pod fails.
const (
	Refused Reason = iota
	ImageUnavailable
	NotRunning
	ExecFails
)

// StartError is a failure to get a working helper pod.
type StartError struct {
	Node   string
	Reason Reason
	Detail string
}

func (e *StartError) Error() string { return fmt.Sprintf("no helper pod on %s: %s", e.Node, e.Detail) }

// Host is a node with a helper pod on it. It is safe for concurrent use.
type Host struct {
	Node string

	pool     *Pool
	template *corev1.Pod
	tries    *tries
	// stream runs one command on the node, as the arguments of env.
	stream func(ctx context.Context, argv []string, stdin io.Reader, stdout, stderr io.Writer) error

	mutex sync.Mutex
	pod   string
}

func (h *Host) podName() string {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return h.pod
}

func (h *Host) start(ctx context.Context) error {
	name, err := h.pool.create(ctx, h.template)
	if err != nil {
		return err
	}
	h.pod = name
	noticed := func(pod *corev1.Pod) (bool, error) { return pod == nil || pod.Status.StartTime != nil, nil }
	if err := h.await(ctx, noticeTimeout, "the kubelet did not take it up", noticed); err != nil {
		return err
	}
	waiting, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		if h.pool.reportsStart(waiting, name) {
			stop(errStarted)
		}
	}()
	err = h.await(waiting, startTimeout, "its container did not start", h.running)
	if errors.Is(context.Cause(waiting), errStarted) {
		return nil
	}
	return err
}

func (h *Host) await(ctx context.Context, limit time.Duration, failure string, reached func(*corev1.Pod) (bool, error)) error {
	waiting, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := await.Pod(waiting, h.pool.client, h.pool.options.Namespace, h.pod, reached)
	if err != nil && waiting.Err() != nil && ctx.Err() == nil {
		return &StartError{Node: h.Node, Reason: NotRunning, Detail: fmt.Sprintf("%s within %s", failure, limit)}
	}
	return err
}

func (h *Host) running(pod *corev1.Pod) (bool, error) {
	fail := func(reason Reason, detail ...string) (bool, error) {
		return false, &StartError{Node: h.Node, Reason: reason, Detail: strings.TrimSpace(strings.Join(detail, " "))}
	}
	switch {
	case pod == nil:
		return fail(NotRunning, "it was deleted while it started")
	case pod.Status.Phase == corev1.PodFailed:
		return fail(NotRunning, pod.Status.Reason, pod.Status.Message)
	}
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name != containerName {
			continue
		}
		ended := status.State.Terminated
		if ended == nil {
			ended = status.LastTerminationState.Terminated
		}
		switch waiting := status.State.Waiting; {
		case status.State.Running != nil:
			return true, nil
		case waiting != nil && pullFailed(waiting.Reason):
			return fail(ImageUnavailable, status.Image+":", waiting.Message)
		case ended != nil:
			return fail(NotRunning, fmt.Sprintf("its container ended with status %d:", ended.ExitCode), ended.Message)
		case waiting != nil && strings.HasSuffix(waiting.Reason, "Error"):
			return fail(NotRunning, waiting.Reason+":", waiting.Message)
		}
	}
	return false, nil
}

func pullFailed(reason string) bool {
	return strings.Contains(reason, "Image") || reason == "RegistryUnavailable" || reason == "SignatureValidationFailed"
}

// replaceIfGone starts another pod if this one was deleted or has outlived its deadline.
func (h *Host) replaceIfGone(ctx context.Context) error {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	looking, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	pod, err := h.pool.client.CoreV1().Pods(h.pool.options.Namespace).Get(looking, h.pod, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && pod.Status.Phase == corev1.PodFailed {
		return h.start(ctx)
	}
	return nil
}

// Try runs a script like Run, but gives up quickly if exec does not work, with a *StartError.
// It is for the first command on a node.
func (h *Host) Try(ctx context.Context, script Script) ([]byte, error) {
	output, err := retry.PastDenial(ctx, func() ([]byte, error) { return h.run(ctx, script, 5*time.Second) })
	var exit *ExitError
	if err != nil && ctx.Err() == nil && !errors.As(err, &exit) {
		return nil, cmp.Or[error](h.stopped(ctx), &StartError{Node: h.Node, Reason: ExecFails, Detail: err.Error()})
	}
	return output, err
}
