package staticpod

import (
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

var absolutePath = regexp.MustCompile(`(?:^|[\s"'=,:])(?://)?(/[^\s"',:;#{}\[\]]+)`)

// outputFlags name what a component writes. A peer's copy is its own.
var outputFlags = []string{
	"audit-log-path", "log-file", "log-dir", "log-outputs", "cert-dir", "data-dir", "wal-dir", "write-config-to",
	"flex-volume-plugin-dir",
}

// systemPaths belong to each machine, though a file in one of them that a flag names is carried over.
var systemPaths = []string{
	"/", "/etc", "/var", "/var/lib", "/usr", "/opt", "/home", "/root", "/run", "/var/run", "/var/log", "/tmp",
	"/var/lib/kubelet", kubeadm.KubernetesDir,
	"/etc/ssl", "/etc/ssl/certs", "/etc/pki", "/etc/pki/tls", "/etc/pki/tls/certs", "/etc/pki/ca-trust",
	"/etc/ca-certificates",
	"/usr/share/ca-certificates", "/usr/local/share/ca-certificates",
	"/usr/libexec/kubernetes/kubelet-plugins/volume/exec",
	"/etc/localtime", "/etc/timezone", "/etc/hosts", "/etc/hostname", "/etc/resolv.conf", "/etc/machine-id",
	"/run/xtables.lock",
}

// systemTrees are never looked into.
var systemTrees = []string{
	"/proc", "/sys", "/dev", "/lib/modules", "/usr/lib/modules", "/usr/share/zoneinfo", kubeadm.ManifestsDir,
}

// runtimeTrees hold logs and sockets, never configuration.
var runtimeTrees = []string{"/var/log", "/run", "/var/run", "/tmp"}

// VolumeDepth is how deep a volume is looked into.
const VolumeDepth = 8

// IsConfiguration reports whether a volume with those entries is small enough to be configuration, and not data.
func IsConfiguration(entries []host.File) bool {
	var size int64
	for _, entry := range entries {
		size += entry.Size
	}
	return len(entries) <= 200 && size <= 16<<20
}

// Needs is what a set of static pods takes from the node's disk, as paths on the node.
type Needs struct {
	// Named are files that flags name.
	Named []string
	// Volumes are taken with all that is in them.
	Volumes []string
	// Scratch are directories that must exist, but whose files are not wanted.
	Scratch []string
	// Required are volumes without which the kubelet will not start the pod.
	Required []string
}

// NeedsOf works out what the pods take from the node's disk.
// It leaves out the volumes in skip, which are filled in other ways.
func NeedsOf(pods []*corev1.Pod, skip []string) Needs {
	var result Needs
	for _, pod := range pods {
		var outputs []string
		for i := range pod.Spec.Containers {
			for _, flag := range kubeadm.ContainerFlags(&pod.Spec.Containers[i]) {
				paths := HostPathsIn(flag.Value, pod)
				if slices.Contains(outputFlags, flag.Name) {
					outputs = append(outputs, paths...)
				} else {
					result.Named = append(result.Named, paths...)
				}
			}
		}
		for _, volume := range pod.Spec.Volumes {
			if volume.HostPath != nil {
				result.addVolume(volume.HostPath, outputs, skip)
			}
		}
	}
	return result
}

func (n *Needs) addVolume(volume *corev1.HostPathVolumeSource, outputs, skip []string) {
	dir := path.Clean(volume.Path)
	if IsSystemPath(dir) || slices.Contains(skip, dir) {
		return
	}
	if volume.Type != nil && *volume.Type != "" && !strings.HasSuffix(string(*volume.Type), "OrCreate") {
		n.Required = append(n.Required, dir)
	}
	if WithinAny(dir, runtimeTrees) ||
		slices.ContainsFunc(outputs, func(output string) bool { return Within(output, dir) }) {
		n.Scratch = append(n.Scratch, dir)
	} else {
		n.Volumes = append(n.Volumes, dir)
	}
}

// HostPathsIn finds the absolute paths in a text, and returns those that the pods' mounts put on the node.
func HostPathsIn(text string, pods ...*corev1.Pod) []string {
	var inside, paths []string
	for _, match := range absolutePath.FindAllStringSubmatch(text, -1) {
		inside = append(inside, match[1])
	}
	if strings.HasPrefix(text, "/") && strings.Contains(text, " ") && !strings.Contains(text, "\n") {
		inside = append(inside, text)
	}
	for _, name := range inside {
		for _, pod := range pods {
			if onNode, mounted := HostPath(pod, name); mounted && !WithinAny(onNode, systemTrees) {
				paths = append(paths, onNode)
			}
		}
	}
	return paths
}

// Within reports whether a path is a directory, or below it.
func Within(file, dir string) bool {
	return file == dir || strings.HasPrefix(file, strings.TrimSuffix(dir, "/")+"/")
}

// WithinAny is Within for several directories.
func WithinAny(file string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return Within(file, dir) })
}

// IsSystemPath reports whether a file or directory belongs to each machine, rather than to a pod that mounts it.
func IsSystemPath(name string) bool {
	return slices.Contains(systemPaths, name) || WithinAny(name, systemTrees)
}
