package rehearse

import (
	"cmp"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const maxPodLinks = 8

// podFile is what a container finds at a path.
type podFile struct {
	// kind is as pods.sh names it, or "unmounted".
	// It is empty for a file that will be there, but cannot be read beforehand.
	kind string
	// path is the file's path on the node, or in the container if it is unmounted.
	path string
	data []byte
}

// podMount is where a path in a container lies: below a mount point, whose source is empty unless it is on the node.
type podMount struct {
	point, source, rest string
	readOnly            bool
}

func (c *podComponent) container() *corev1.Container {
	return kubeadm.ComponentContainer(c.pod, c.name)
}

func (c *podComponent) absolute(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join("/", c.container().WorkingDir, name)
}

// mountOf finds the innermost mount that holds a path.
func (c *podComponent) mountOf(name string) (found podMount) {
	for _, mount := range c.container().VolumeMounts {
		point := path.Join("/", mount.MountPath)
		rest, inside := strings.CutPrefix(c.absolute(name)+"/", strings.TrimSuffix(point, "/")+"/")
		if !inside || len(point) <= len(found.point) {
			continue
		}
		found = podMount{point: point, rest: strings.TrimSuffix(rest, "/"), readOnly: mount.ReadOnly}
		for _, volume := range c.pod.Spec.Volumes {
			if volume.Name == mount.Name && volume.HostPath != nil {
				found.source = path.Join(volume.HostPath.Path, mount.SubPath)
			}
		}
	}
	return found
}

// open returns what the container finds at a path.
// It follows symbolic links as the container would: one that leaves the mounts leads nowhere.
func (c *podComponent) open(name string) podFile {
	for range maxPodLinks {
		mount := c.mountOf(name)
		onNode := path.Join(mount.source, mount.rest)
		switch data, written := c.Files[onNode]; {
		case mount.point == "":
			return podFile{kind: "unmounted", path: c.absolute(name)}
		case mount.source == "" || written && data == nil:
			return podFile{}
		case written:
			return podFile{kind: "file", path: onNode, data: data}
		}
		answer := c.facts.ask("content", mount.source, mount.rest)
		if !answer.has("link") {
			return podFile{kind: answer.kind(), path: onNode, data: []byte(answerText(answer.word("file", 0)))}
		}
		link, target := answerText(answer.word("link", 0)), answerText(answer.word("link", 1))
		if !path.IsAbs(target) {
			target = path.Join(mount.point, path.Dir(link), target)
		}
		name = path.Join(target, strings.TrimPrefix("/"+mount.rest, link))
	}
	return podFile{kind: "missing", path: name}
}

// kind is the answer to a question that has only one.
func (a podAnswer) kind() string {
	for key := range a {
		return key
	}
	return ""
}

// kindOnNode is a path's kind once the new files are written.
func (s *podStart) kindOnNode(name string) string {
	name = path.Clean(name)
	for written := range s.Files {
		if strings.HasPrefix(written, name+"/") {
			return "directory"
		}
	}
	if _, written := s.Files[name]; written {
		return "file"
	}
	return s.facts.ask("kind", name, "").kind()
}

// judgeVolumes applies the kubelet's test of each hostPath, which it makes again for every new pod.
func (c *podComponent) judgeVolumes() {
	wants := map[corev1.HostPathType]string{
		corev1.HostPathFile: "file", corev1.HostPathFileOrCreate: "file", corev1.HostPathSocket: "socket",
		corev1.HostPathDirectory: "directory", corev1.HostPathDirectoryOrCreate: "directory",
		corev1.HostPathCharDev: "device", corev1.HostPathBlockDev: "device",
	}
	for _, volume := range c.pod.Spec.Volumes {
		if volume.HostPath == nil || volume.HostPath.Type == nil || !c.mounts(volume.Name) {
			continue
		}
		source, hostType := volume.HostPath.Path, *volume.HostPath.Type
		// On a new node, a socket's server may be a static pod that starts with the others.
		if wants[hostType] == "" || hostType == corev1.HostPathSocket && c.Current == nil {
			continue
		}
		kind := c.kindOnNode(source)
		created := hostType == corev1.HostPathDirectoryOrCreate ||
			hostType == corev1.HostPathFileOrCreate && kind == "missing" && c.kindOnNode(path.Dir(source)) != "missing"
		if cmp.Or(kind, wants[hostType]) == wants[hostType] || kind == "missing" && created {
			continue
		}
		c.block(check.StaticPodFiles, "put it there, or take the volume out of "+c.settingsHome("extraVolumes"),
			"%s would not start: its volume %s needs the %s %s, which is %s",
			c.name, volume.Name, wants[hostType], source, describeKind(kind))
	}
}

func (c *podComponent) mounts(volume string) bool {
	return slices.ContainsFunc(slices.Concat(c.pod.Spec.InitContainers, c.pod.Spec.Containers),
		func(container corev1.Container) bool {
			return slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool {
				return mount.Name == volume
			})
		})
}

func describeKind(kind string) string {
	if kind == "missing" {
		return kind
	}
	return "a " + kind
}

// settingsHome names the places from which the component gets its settings.
func (c *podComponent) settingsHome(field string) string {
	section := map[string]string{
		kubeadm.APIServer: "apiServer", kubeadm.ControllerManager: "controllerManager", kubeadm.Scheduler: "scheduler",
		kubeadm.Etcd: "etcd.local",
	}[c.name]
	if c.name == kubeadm.Etcd && field == "extraVolumes" {
		return "a patch of " + kubeadm.ManifestPath(c.name)
	}
	return section + "." + field + " in the ClusterConfiguration (or a patch or hand edit of " +
		kubeadm.ManifestPath(c.name) + ")"
}
