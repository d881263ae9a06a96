package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

const (
	// A working kubelet takes a pod up within a second or two; only pulling the image takes longer.
	noticeTimeout = 20 * time.Second
	startTimeout  = 2 * time.Minute
	fullPause     = 2 * time.Second
	lookPause     = time.Second
	// firstExecPatience is for an exec that fails outright.
	firstExecPatience = 5 * time.Second
)

// Reason says why a node cannot be reached.
type Reason int

// The ways in which a helper pod fails.
const (
	Refused Reason = iota
	ImageUnavailable
	NotRunning
	ExecFails
	// Full is a node with no room for the pod.
	Full
	// UnderPressure is a node that admits only critical pods, and has too little room to be sent one.
	UnderPressure
)

// StartError is a failure to get a working helper pod.
type StartError struct {
	Node   string
	Reason Reason
	Detail string
}

// FullCure is what to do about a node that is Full.
const FullCure = "move some pods off the node, or raise maxPods in its kubelet's configuration; " +
	"cpjoin evicts none to make room for itself"

func (e *StartError) Error() string {
	text := fmt.Sprintf("no helper pod on %s: %s", e.Node, e.Detail)
	if e.Reason == Full {
		text += "; " + FullCure
	}
	return text
}

// Host is a node with a helper pod on it. It is safe for concurrent use.
type Host struct {
	Node string

	// pool is nil for the local machine.
	pool       *Pool
	pauseImage string
	// mounts are the node's directories that a pause image needs to run nsenter.
	mounts []string
	tries  *tries
	stream streamFunc
	// shells holds the execs that can be used again. It is nil if each script gets an exec of its own.
	shells *shells

	mutex await.Mutex
	pod   string
	// left means that Leave has deleted the pod.
	left bool
	// seen is when replaceIfGone last found no reason to replace it.
	seen time.Time
}

func (h *Host) podName() string {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return h.pod
}

// start starts the helper pod. It leaves the name of the last pod that it tried in h.pod, even if that is gone.
func (h *Host) start(ctx context.Context, pressed bool) error {
	template := h.pool.helperPod(h.Node, h.pauseImage, h.mounts)
	_, err := h.pool.admit(ctx, template, pressed, func(name string) error {
		h.pod = name
		return h.awaitStart(ctx, name)
	})
	h.left = h.left && err != nil
	return err
}

func (h *Host) awaitStart(ctx context.Context, name string) error {
	noticed := func(pod *corev1.Pod) (bool, error) {
		return pod == nil || pod.Status.StartTime != nil || pod.Status.Phase == corev1.PodFailed, nil
	}
	const unnoticed = "the kubelet did not take it up"
	err := h.await(ctx, noticeTimeout, unnoticed, noticed)
	if failedFor(err, NotRunning) && h.kubeletAnswers(ctx) {
		err = h.await(ctx, startTimeout, unnoticed, noticed)
	}
	if err != nil {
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

func (h *Host) await(
	ctx context.Context, limit time.Duration, failure string, reached func(*corev1.Pod) (bool, error),
) error {
	limit = retry.Stretch(ctx, limit)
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
	case rejection(pod) != nil:
		return false, rejection(pod)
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

// replaceIfGone starts another pod if this one was deleted, evicted or preempted, or has outlived its deadline.
func (h *Host) replaceIfGone(ctx context.Context) error {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	// Scripts try many times a second while a kubelet restarts, and on many nodes at once.
	if h.pool == nil || !h.left && time.Since(h.seen) < lookPause {
		return nil
	}
	looking, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	pod, err := h.pool.client.CoreV1().Pods(h.pool.options.Namespace).Get(looking, h.pod, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) && (err != nil || pod.Status.Phase != corev1.PodFailed) {
		h.seen = time.Now()
		return nil
	}
	err = h.start(ctx, err == nil && pod.Status.Reason == evicted)
	if failedFor(err, Full) || failedFor(err, UnderPressure) {
		time.Sleep(fullPause) // the caller tries again at once
	}
	return err
}

// Try runs a script like Run, but gives up quickly if exec does not work, with a *StartError.
// It is for the first command on a node.
func (h *Host) Try(ctx context.Context, script Script) ([]byte, error) {
	persist := func(failure error, waited time.Duration) bool {
		// An exec that only takes long is a slow node's, as long as its kubelet answers.
		return waited <= firstExecPatience ||
			errors.Is(failure, errNoGreeting) && waited <= runPatience && h.kubeletAnswers(ctx)
	}
	output, err := retry.PastDenial(ctx, func() ([]byte, error) { return h.run(ctx, script, persist) })
	var exit *ExitError
	if err == nil || ctx.Err() != nil || errors.As(err, &exit) {
		return output, err
	}
	err = cmp.Or[error](h.stopped(ctx), &StartError{Node: h.Node, Reason: ExecFails, Detail: err.Error()})
	if !h.widenMounts(err) {
		return nil, err
	}
	h.Leave(ctx)
	if h.Return(ctx) != nil {
		return nil, err
	}
	return h.Try(ctx, script)
}

// missingLoader matches what runc and crun say of a program whose dynamic loader is not there.
var missingLoader = regexp.MustCompile(`nsenter: no such file or directory|missing dynamic library`)

// widenMounts reports that the helper's program lacked its loader, and that the next pod will look in /lib64 too.
// That directory cannot be mounted on the off chance: the runtime would make it on a node that has none.
func (h *Host) widenMounts(failure error) bool {
	if slices.Contains(h.mounts, lib64) || !missingLoader.MatchString(failure.Error()) {
		return false
	}
	h.mounts = append(h.mounts, lib64)
	return true
}

// Leave deletes the helper pod, for a node that is not needed for a while. Return starts another.
func (h *Host) Leave(ctx context.Context) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.left {
		return
	}
	h.left = true
	if h.shells != nil {
		h.shells.hangUp()
	}
	_ = h.pool.discard(ctx, h.pod) // Close tries again
}

// Return starts a helper pod after Leave, and otherwise does nothing. A *StartError says why the pod cannot run.
func (h *Host) Return(ctx context.Context) error {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if !h.left {
		return nil
	}
	return h.start(ctx, false)
}
