// Package staticpod reads, compares and edits static pod manifests and kubeadm's patches. It talks to no cluster.
package staticpod

import (
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"
	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// Manifests maps components to their static pods.
type Manifests map[string]*corev1.Pod

// ParseManifests reads the components' manifests from among a node's files.
func ParseManifests(files host.Files, components []string) (Manifests, error) {
	manifests := Manifests{}
	for _, component := range components {
		path := kubeadm.ManifestPath(component)
		if !files.Has(path) {
			return nil, fmt.Errorf("%s is missing", path)
		}
		pod, err := ParsePod(files[path].Data)
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", path, err)
		}
		manifests[component] = pod
	}
	return manifests, nil
}

// ReadableManifests is ParseManifests for a node that may have only some of them.
func ReadableManifests(files host.Files, components []string) Manifests {
	manifests := Manifests{}
	for _, component := range components {
		if pod, err := ParsePod(files[kubeadm.ManifestPath(component)].Data); err == nil {
			manifests[component] = pod
		}
	}
	return manifests
}

// parsedPods holds pods by their text, since most checks of a node read the same few manifests.
var parsedPods = lru.New(256)

// ParsePod reads a static pod's manifest. The caller may change the result.
func ParsePod(manifest []byte) (*corev1.Pod, error) {
	cached, _ := parsedPods.Get(string(manifest))
	if pod, found := cached.(*corev1.Pod); found {
		return pod.DeepCopy(), nil
	}
	var pod corev1.Pod
	if err := yaml.Unmarshal(manifest, &pod); err != nil {
		return nil, err
	}
	if pod.Kind != "Pod" || len(pod.Spec.Containers) == 0 {
		return nil, errors.New("it is not a Pod with a container")
	}
	parsedPods.Add(string(manifest), pod.DeepCopy())
	return &pod, nil
}

// ManifestFile is the file that makes the kubelet run a pod.
func ManifestFile(path string, pod *corev1.Pod) (host.File, error) {
	text, err := yaml.Marshal(pod)
	return host.NewFile(path, text, 0o600), err
}

// Flags returns a component's flags, or none if it is not among the manifests.
func (m Manifests) Flags(component string) kubeadm.Flags {
	if m[component] == nil {
		return nil
	}
	return kubeadm.ContainerFlags(kubeadm.ComponentContainer(m[component], component))
}

// EtcdPeerURL returns the URL by which etcd knows the member that these manifests run, or "" if they run none.
func (m Manifests) EtcdPeerURL() string {
	urls, _ := m.Flags(kubeadm.Etcd).Get("initial-advertise-peer-urls")
	first, _, _ := strings.Cut(urls, ",")
	return first
}

// EtcdDirs are the directories on the node in which its member keeps data.
func (m Manifests) EtcdDirs() []string {
	var dirs []string
	for _, name := range []string{"data-dir", "wal-dir"} {
		if inside, set := m.Flags(kubeadm.Etcd).Get(name); set {
			if dir, mounted := HostPath(m[kubeadm.Etcd], inside); mounted {
				dirs = append(dirs, dir)
			}
		}
	}
	return dirs
}
