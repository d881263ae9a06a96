package staticpod

import (
	"iter"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

var endpointProgram = regexp.MustCompile(`kube-vip|keepalived|haproxy`)

// In yields those of a node's files that its kubelet runs, by path.
func In(files host.Files) iter.Seq2[host.File, *corev1.Pod] {
	return func(yield func(host.File, *corev1.Pod) bool) {
		for _, file := range files.Below(kubeadm.ManifestsDir) {
			pod, err := ParsePod(file.Data)
			if err == nil && path.Dir(file.Path) == kubeadm.ManifestsDir &&
				!strings.HasPrefix(path.Base(file.Path), ".") && !yield(file, pod) {
				return
			}
		}
	}
}

// IsStray reports a second file that defines one of kubeadm's components, such as a copy made before an edit.
// The kubelet runs only one of the two.
func IsStray(file host.File, pod *corev1.Pod) bool {
	return slices.Contains(kubeadm.ClusterConfiguration{}.Components(), pod.Name) &&
		file.Path != kubeadm.ManifestPath(pod.Name)
}

// Readers returns the static pods, other than the components, that mount one of the paths or a directory that holds it.
// Such a pod keeps the file that it has read, as kube-vip does admin.conf, and would fail on the day that it expires.
func Readers(files host.Files, links host.RealPaths, components []string, paths []string) []*corev1.Pod {
	holds := func(dir, file string) bool { return dir != "" && Within(file, path.Clean(dir)) }
	mounts := func(volume corev1.Volume) bool {
		return volume.HostPath != nil && slices.ContainsFunc(paths, func(file string) bool {
			mounted := volume.HostPath.Path
			return holds(mounted, file) || holds(links[mounted], file) || holds(links[mounted], links[file])
		})
	}
	var readers []*corev1.Pod
	for _, pod := range In(files) {
		if !slices.Contains(components, pod.Name) && slices.ContainsFunc(pod.Spec.Volumes, mounts) {
			readers = append(readers, pod)
		}
	}
	return readers
}

// OtherMounts lists the host paths of the static pods other than the components.
func OtherMounts(files host.Files, components []string) (paths []string) {
	for _, pod := range In(files) {
		for _, volume := range pod.Spec.Volumes {
			if volume.HostPath != nil && path.IsAbs(volume.HostPath.Path) && !slices.Contains(components, pod.Name) {
				paths = append(paths, volume.HostPath.Path)
			}
		}
	}
	return paths
}

// ServesEndpoint reports whether a static pod is one that serves the controlPlaneEndpoint, such as kube-vip.
func ServesEndpoint(pod *corev1.Pod) bool {
	return endpointProgram.MatchString(pod.Name) ||
		slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
			return endpointProgram.MatchString(path.Base(c.Image))
		})
}
