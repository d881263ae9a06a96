package sweep

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/cpjoin/cpjoin/pkg/admission"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/webhook/internal/report"
)

const (
	nodeVerified    admission.Reason = "NodeVerified"
	nodeNotVerified admission.Reason = "NodeNotVerified"
	// retryAfter spares a node that lacks the file a pod at every sweep.
	retryAfter = time.Hour
)

// verifier marks the Nodes on which it has seen the instance file. The sweep then removes the annotation.
type verifier struct {
	*Sweeper
	// failedAt maps a node's name to a time.Time.
	failedAt sync.Map
}

func (v *verifier) handle(ctx context.Context, name string) error {
	if at, failed := v.failedAt.Load(name); failed && time.Since(at.(time.Time)) < retryAfter {
		return nil
	}
	v.failedAt.Delete(name)
	node, err := v.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil || !worthVerifying(v.Cluster.Current(), node) {
		return err
	}

	pod, err := v.runPod(ctx, name)
	if err != nil {
		return err
	}
	if problem := disproof(pod, node.Annotations[kubeadm.CRISocketAnnotation]); problem != "" {
		v.failedAt.Store(name, time.Now())
		v.Reporter.Report(report.Sweep, report.Node(name), admission.Decision{
			Reason: nodeNotVerified, Action: admission.Warn,
			Message: fmt.Sprintf("annotation %s stays: %s; `kubectl cpjoin migrate-config` writes the file",
				kubeadm.CRISocketAnnotation, problem),
		})
		return nil
	}
	return v.mark(ctx, node)
}

// mark sets the marker on a Node whose instance file was seen.
// It passes over a Node that was replaced, or given another socket, while the pod ran.
func (v *verifier) mark(ctx context.Context, verified *corev1.Node) error {
	marker := admission.Decision{
		Reason: nodeVerified, Action: admission.Set, Key: kubeadm.CRISocketMarker, Value: kubeadm.CRISocketMarkerV1,
		Message: "saw " + kubeadm.KubeletInstanceConfig + " with the annotated CRI socket",
	}
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := v.metadata.Resource(nodesResource).Get(ctx, verified.Name, metav1.GetOptions{})
		if err != nil || node.UID != verified.UID ||
			node.Annotations[kubeadm.CRISocketAnnotation] != verified.Annotations[kubeadm.CRISocketAnnotation] {
			return err
		}
		if err := v.patchNode(ctx, node, marker); err != nil {
			return err
		}
		v.Reporter.Report(report.Sweep, report.Node(node.Name), marker)
		return nil
	})
}

func worthVerifying(cluster admission.Cluster, node *corev1.Node) bool {
	_, annotated := node.Annotations[kubeadm.CRISocketAnnotation]
	// A marker of another version is a later release's, and not ours to overwrite.
	_, marked := node.Annotations[kubeadm.CRISocketMarker]
	ready := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	info := node.Status.NodeInfo
	return annotated && !marked && ready && info.OperatingSystem == "linux" &&
		cluster.ReadsInstanceFile(info.KubeletVersion)
}

// disproof says why the pod's result does not prove the annotation stale, or "" if it does.
func disproof(pod *corev1.Pod, annotated string) string {
	if len(pod.Status.ContainerStatuses) == 0 || pod.Status.ContainerStatuses[0].State.Terminated == nil {
		return "the pod that mounts " + kubeadm.KubeletInstanceConfig +
			" did not start, which is what happens when that file is missing" + statusOf(pod)
	}
	result := pod.Status.ContainerStatuses[0].State.Terminated
	said := strings.TrimSpace(result.Message)
	if result.ExitCode != 0 {
		return fmt.Sprintf("the check of %s failed: %s", kubeadm.KubeletInstanceConfig, said)
	}
	// Old kubeadm releases annotated a bare path.
	if strings.TrimPrefix(said, "unix://") != strings.TrimPrefix(annotated, "unix://") || said == "" {
		return fmt.Sprintf("%s names the socket %q, and the annotation %q", kubeadm.KubeletInstanceConfig,
			said, annotated)
	}
	return ""
}

func statusOf(pod *corev1.Pod) string {
	reason := pod.Status.Reason
	if statuses := pod.Status.ContainerStatuses; len(statuses) > 0 && statuses[0].State.Waiting != nil {
		reason = statuses[0].State.Waiting.Reason
	}
	if reason == "" {
		return ""
	}
	return " (" + reason + ")"
}
