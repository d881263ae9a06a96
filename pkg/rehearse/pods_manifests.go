package rehearse

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func (c *podComponent) judgeManifest() {
	for _, fault := range manifestFaults(c.pod) {
		c.block(check.StaticPodManifest,
			"correct the patch, the hand edit or the entry of the ClusterConfiguration that causes this",
			"the kubelet would reject %s: %s", kubeadm.ManifestPath(c.name), fault)
	}
}

// manifestFaults lists what makes a manifest invalid, of the kinds that patches and hand edits get wrong.
// The kubelet only logs such a file, and runs no pod for it.
func manifestFaults(pod *corev1.Pod) (faults []string) {
	fault := func(format string, args ...any) { faults = append(faults, fmt.Sprintf(format, args...)) }
	seen := map[string]bool{}
	once := func(what string) {
		if seen[what] {
			fault("it has %s twice", what)
		}
		seen[what] = true
	}
	if pod.APIVersion != "v1" {
		fault("its apiVersion is %q", pod.APIVersion)
	}
	if pod.Spec.ServiceAccountName != "" {
		fault("a static pod cannot have a service account")
	}
	for _, volume := range pod.Spec.Volumes {
		once("the volume " + volume.Name)
		switch {
		case len(validation.IsDNS1123Label(volume.Name)) > 0:
			fault("the volume name %q is not lower-case letters, digits and dashes", volume.Name)
		case volume.ConfigMap != nil || volume.Secret != nil || volume.PersistentVolumeClaim != nil:
			fault("the volume %s names an API object, which a static pod cannot use", volume.Name)
		case volume.HostPath != nil &&
			(volume.HostPath.Path == "" || slices.Contains(strings.Split(volume.HostPath.Path, "/"), "..")):
			fault("the volume %s has the path %q", volume.Name, volume.HostPath.Path)
		}
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		once("the container " + container.Name)
		if container.Image == "" {
			fault("the container %s has no image", container.Name)
		}
		for _, mount := range container.VolumeMounts {
			once("a mount at " + mount.MountPath + " in " + container.Name)
			if !seen["the volume "+mount.Name] || mount.MountPath == "" {
				fault("the mount %s lacks its volume or its path", mount.Name)
			}
		}
		for name, limit := range container.Resources.Limits {
			if request := container.Resources.Requests[name]; request.Cmp(limit) > 0 {
				fault("%s requests more %s than its limit", container.Name, name)
			}
		}
	}
	return faults
}

// judgeRivals finds another file for the same pod.
// The kubelet reads every file whose name starts with no dot, and runs only one.
func (c *podComponent) judgeRivals() {
	own := kubeadm.ManifestPath(c.name)
	for _, words := range c.facts.ask("manifests", kubeadm.ManifestsDir, "")["manifest"] {
		file := answerText(words[0])
		if _, replaced := c.Files[file]; file == own || replaced {
			continue
		}
		other := c.facts.pod(words[1])
		if other == nil {
			continue
		}
		cure := "move " + file + " out of " + kubeadm.ManifestsDir +
			", and wait until the kubelet runs " + path.Base(own)
		switch {
		case other.Name == c.pod.Name && cmp.Or(other.Namespace, "default") == cmp.Or(c.pod.Namespace, "default"):
			// While nothing changes, it does not matter which of two equal files is run.
			if !equality.Semantic.DeepEqual(other, c.pod) || !equality.Semantic.DeepEqual(other, c.Current[c.name]) {
				c.block(check.StaticPodManifest, cure,
					"%s also defines the pod %s, so the kubelet may run it in place of %s", file, c.pod.Name, own)
			}
		case other.Spec.HostNetwork && runsProgram(other, c.name):
			for _, theirs := range c.component(c.name, other).listeners() {
				if slices.ContainsFunc(c.listeners(), theirs.overlaps) {
					c.block(check.StaticPodManifest, cure,
						"%s runs a second %s on the same port, which it could take during the restart", file, c.name)
				}
			}
		}
	}
}

func runsProgram(pod *corev1.Pod, component string) bool {
	command := kubeadm.ComponentContainer(pod, component).Command
	return len(command) > 0 && path.Base(command[0]) == component
}

// judgeProcess finds a manifest that is not what runs: it has never been shown to start, and is no way back.
func (c *podComponent) judgeProcess() {
	current, processes := c.current(), c.facts.ask("processes", c.name, "")["process"]
	if current == nil || !runsProgram(current.pod, c.name) || len(processes) == 0 {
		return
	}
	written := podCommand(current.container())[1:]
	var running []string
	for _, words := range processes {
		running = strings.Split(strings.TrimSuffix(answerText(words[0]), "\x00"), "\x00")[1:]
		// Only the kubelet knows what some variables hold.
		if slices.EqualFunc(written, running, func(a, b string) bool { return a == b || strings.Contains(a, "$") }) {
			return
		}
	}
	var differing []string
	for _, word := range slices.Concat(written, running) {
		if name, _, _ := strings.Cut(word, "="); strings.HasPrefix(name, "-") &&
			slices.Contains(written, word) != slices.Contains(running, word) {
			differing = append(differing, name)
		}
	}
	c.lagging++
	c.block(check.StaticPodManifest, "see in the kubelet's log why it does not run that file, and correct that",
		"the %s that runs is not the one in %s: they differ in %s", c.name, kubeadm.ManifestPath(c.name),
		cmp.Or(strings.Join(slices.Compact(slices.Sorted(slices.Values(differing))), ", "), "their arguments"))
}
