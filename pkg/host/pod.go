package host

import (
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// RunLabel is on every pod that cpjoin makes. Its value tells one run from another.
const RunLabel = "cpjoin.github.io/run"

const (
	readOnlyLabel = "cpjoin.github.io/read-only"
	containerName = "helper"
	lib64         = "/lib64"
)

// IsPauseImage reports whether an image has the usual name of a sandbox image.
func IsPauseImage(image string) bool { return baseName(image) == "pause" }

func baseName(image string) string {
	name, _, _ := strings.Cut(image, "@")
	name, _, _ = strings.Cut(path.Base(name), ":")
	return name
}

func (p *Pool) basePod(prefix, node string) *corev1.Pod {
	labels := map[string]string{
		RunLabel: p.run, "app.kubernetes.io/name": "cpjoin", "app.kubernetes.io/managed-by": "cpjoin",
	}
	if p.options.ReadOnly {
		labels[readOnlyLabel] = "true"
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: prefix, Namespace: p.options.Namespace, Labels: labels},
		Spec: corev1.PodSpec{
			NodeName:                      node,
			HostNetwork:                   true,
			AutomountServiceAccountToken:  new(false),
			EnableServiceLinks:            new(false),
			ActiveDeadlineSeconds:         new(int64(p.options.Lifetime.Seconds())),
			TerminationGracePeriodSeconds: new(int64(1)),
			Tolerations:                   []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		},
	}
}

func (p *Pool) helperPod(node, pauseImage string, mounts []string) *corev1.Pod {
	pod := p.basePod("cpjoin-helper-", node)
	pod.Spec.HostPID = true
	// So that the way in is still there after the node reboots.
	pod.Spec.RestartPolicy = corev1.RestartPolicyAlways
	container := corev1.Container{
		Name:            containerName,
		Image:           pauseImage,
		ImagePullPolicy: corev1.PullIfNotPresent,
		Command:         enter("sleep", strconv.FormatInt(*pod.Spec.ActiveDeadlineSeconds, 10)),
		SecurityContext: &corev1.SecurityContext{
			Privileged: new(true), RunAsUser: new(int64(0)), RunAsGroup: new(int64(0)),
		},

		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	if p.options.Image != "" {
		container.Image = p.options.Image
	}
	// A sandbox image holds no nsenter. Mirrors give it names such as mirrored-pause or pause-arm64.
	if container.Image == pauseImage || strings.Contains(baseName(container.Image), "pause") {
		container.Env = []corev1.EnvVar{{Name: "PATH", Value: "/usr/bin:/usr/sbin"}}
		for _, dir := range mounts {
			name := path.Base(dir)
			container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{
				Name: name, MountPath: dir, ReadOnly: true,
			})
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
				HostPath: &corev1.HostPathVolumeSource{Path: dir, Type: new(corev1.HostPathDirectory)},
			}})
		}
	}
	pod.Spec.Containers = []corev1.Container{container}
	return pod
}

// toolDirectories hold the node's nsenter and the dynamic loader that it names, on any node of that architecture.
func toolDirectories(architecture string) []string {
	switch architecture {
	case "amd64", "ppc64le":
		return []string{"/usr", "/lib", lib64}
	default:
		return []string{"/usr", "/lib"}
	}
}

// enter wraps a command so that it runs as the node's own would. The pod already shares the node's
// network and process namespaces.
func enter(argv ...string) []string {
	return slices.Concat([]string{"nsenter", "-t", "1", "-m", "-u", "-i", "--"}, cleanEnvironment, argv)
}

// cleanEnvironment precedes every command on a node.
var cleanEnvironment = []string{
	"/usr/bin/env", "-i", "LC_ALL=C", "HOME=/root",
	"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin",
}
