package sweep

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/webhook/internal/podspec"
)

const (
	// VerifyCommand is the subcommand that calls ReportInstanceFile.
	VerifyCommand = "read-instance-file"
	// verifyTimeout bounds the verifying pod, and leaves time to pull the image.
	verifyTimeout = 2 * time.Minute
	mountPath     = "/instance-config.yaml"
)

var verifyLabels = labels.Set{"app.kubernetes.io/name": "cpjoin-webhook", "app.kubernetes.io/component": "verify"}

// deleteLeftovers removes the pods of a leader that lost the API server, and so could not.
func (v *verifier) deleteLeftovers(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := v.client.CoreV1().Pods(v.Namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{
		LabelSelector: verifyLabels.String(),
	})
	if err != nil {
		slog.Warn("Cannot delete earlier verifying pods", "err", err)
	}
}

// runPod returns the verifying pod as it was when it ended, or when time ran out.
func (v *verifier) runPod(ctx context.Context, node string) (*corev1.Pod, error) {
	pods := v.client.CoreV1().Pods(v.Namespace)
	self, err := pods.Get(ctx, v.Pod, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	pod, err := pods.Create(ctx, verifyingPod(self, v.Name, node), metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("creating a pod with a hostPath volume, which namespace %s must allow: %w",
			v.Namespace, err)
	}
	name := pod.Name
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		if err := pods.Delete(ctx, name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}); err != nil &&
			!apierrors.IsNotFound(err) {
			slog.Warn("Cannot delete a verifying pod; the next leader will", "pod", name, "err", err)
		}
	}()

	err = wait.PollUntilContextTimeout(ctx, time.Second, verifyTimeout, false, func(ctx context.Context) (bool, error) {
		latest, err := pods.Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			pod = latest
		} else if apierrors.IsNotFound(err) {
			return false, err
		}
		return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed, nil
	})
	if wait.Interrupted(err) {
		return pod, ctx.Err()
	}
	return pod, err
}

// verifyingPod runs this replica's image, and is owned by it so that nothing outlives an uninstall.
func verifyingPod(self *corev1.Pod, prefix, node string) *corev1.Pod {
	own := kubeadm.ComponentContainer(self, "webhook")
	spec := podspec.Unprivileged(own.Image, VerifyCommand, mountPath, corev1.TerminationMessagePathDefault)
	spec.NodeName = node
	spec.ImagePullSecrets = self.Spec.ImagePullSecrets
	spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	spec.ActiveDeadlineSeconds = new(int64((verifyTimeout + callTimeout).Seconds()))
	// With type File, the kubelet refuses to start the pod rather than create the path.
	spec.Volumes = []corev1.Volume{{Name: "instance-file", VolumeSource: corev1.VolumeSource{
		HostPath: &corev1.HostPathVolumeSource{Path: kubeadm.KubeletInstanceConfig, Type: new(corev1.HostPathFile)},
	}}}
	container := &spec.Containers[0]
	container.ImagePullPolicy = own.ImagePullPolicy
	container.VolumeMounts = []corev1.VolumeMount{{Name: "instance-file", MountPath: mountPath, ReadOnly: true}}
	container.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError

	return &corev1.Pod{Spec: spec, ObjectMeta: metav1.ObjectMeta{
		GenerateName:    prefix + "-verify-",
		Labels:          verifyLabels,
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: self.Name, UID: self.UID}},
	}}
}

// ReportInstanceFile is what the verifying pod runs: it writes the CRI socket that the file names to result.
func ReportInstanceFile(path, result string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, 1<<20))
	if err != nil {
		return err
	}
	var config struct {
		ContainerRuntimeEndpoint string `json:"containerRuntimeEndpoint"`
	}
	if err := yaml.Unmarshal(content, &config); err != nil {
		return fmt.Errorf("the file is not a kubelet's instance configuration: %w", err)
	}
	if config.ContainerRuntimeEndpoint == "" {
		return errors.New("the file has no containerRuntimeEndpoint")
	}
	return os.WriteFile(result, []byte(config.ContainerRuntimeEndpoint), 0o600)
}
