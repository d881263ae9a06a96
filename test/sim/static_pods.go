package sim

import (
	"crypto/sha256"
	"fmt"
	"path"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/test/sim/api"
)

// manifest is a parsed file of the manifests directory.
type manifest struct {
	pod   *corev1.Pod
	flags kubeadm.Flags
	hash  string
}

var manifests memo[string, *manifest]

// parseManifest returns nil for what is no pod.
func parseManifest(text []byte) *manifest {
	return manifests.get(string(text), func() *manifest {
		pod := &corev1.Pod{}
		if yaml.Unmarshal(text, pod) != nil || len(pod.Spec.Containers) == 0 {
			return nil
		}
		_, flags := kubeadm.ParseFlags(pod.Spec.Containers[0].Command)
		return &manifest{pod: pod, flags: flags, hash: fmt.Sprintf("%.16x", sha256.Sum256(must(pod.Marshal())))}
	})
}

func (m *manifest) flag(name string) string {
	value, _ := m.flags.Get(name)
	return value
}

func (m *manifest) tag() string {
	image := m.pod.Spec.Containers[0].Image
	return image[strings.LastIndex(image, ":")+1:]
}

// staticPod is a manifest that the kubelet has taken up. It outlives the kubelet.
type staticPod struct {
	node     *Node
	manifest *manifest
	// container is nil while none runs.
	container *container
	exits     int
	lastExit  string
	notBefore time.Time
	// shown is the state that its mirror pod has.
	shown string
}

func (s *staticPod) name() string       { return s.manifest.pod.Name }
func (s *staticPod) mirrorName() string { return s.name() + "-" + s.node.Name }
func (s *staticPod) uid() types.UID     { return types.UID(s.manifest.hash) }

func (n *Node) sortedStaticPods() []*staticPod {
	var pods []*staticPod
	for _, name := range sortedKeys(n.staticPods) {
		pods = append(pods, n.staticPods[name])
	}
	return pods
}

func (k *kubelet) syncStaticPods() {
	n, wanted := k.node, map[string]*manifest{}
	for _, name := range n.below(kubeadm.ManifestsDir) {
		if found := parseManifest(n.read(name)); found != nil && !strings.HasPrefix(path.Base(name), ".") {
			wanted[found.pod.Name] = found
		}
	}
	for _, pod := range n.sortedStaticPods() {
		if next := wanted[pod.name()]; next == nil || next.hash != pod.manifest.hash {
			pod.stop(n.etcdEditor)
			delete(n.staticPods, pod.name())
		}
	}
	for _, name := range sortedKeys(wanted) {
		if n.staticPods[name] == nil {
			n.staticPods[name] = &staticPod{node: n, manifest: wanted[name]}
		}
		pod := n.staticPods[name]
		if pod.container != nil && name == kubeadm.Etcd && !n.cluster.Etcd.Running(pod.container.peerURL) {
			pod.exit("the member has been permanently removed from the cluster")
		}
		if pod.container == nil && !time.Now().Before(pod.notBefore) {
			pod.start()
		}
	}
}

func (k *kubelet) syncMirrorPods() {
	n, server := k.node, k.node.cluster.API
	for _, key := range sortedKeys(n.pods) {
		mirror := n.pods[key]
		if mirror == nil || !isMirror(mirror) {
			continue
		}
		pod := n.staticPods[strings.TrimSuffix(mirror.Name, "-"+n.Name)]
		if pod == nil || mirror.DeletionTimestamp != nil ||
			mirror.Annotations[corev1.MirrorPodAnnotationKey] != pod.manifest.hash {
			api.Delete[*corev1.Pod](server, mirror.Namespace, mirror.Name)
		}
	}
	for _, pod := range n.sortedStaticPods() {
		state := fmt.Sprint(pod.container != nil, n.healthy(pod.name()), pod.exits)
		if state != pod.shown || n.pods[pod.manifest.pod.Namespace+"/"+pod.mirrorName()] == nil {
			pod.shown = state
			server.Put(pod.mirror())
		}
	}
}

func (s *staticPod) mirror() *corev1.Pod {
	pod := s.manifest.pod.DeepCopy()
	pod.TypeMeta, pod.Name, pod.Spec.NodeName = metav1.TypeMeta{}, s.mirrorName(), s.node.Name
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, corev1.MirrorPodAnnotationKey, s.manifest.hash)
	pod.Status = s.node.startedStatus(pod)
	status := &pod.Status.ContainerStatuses[0]
	if !s.node.healthy(s.name()) {
		status.Ready, pod.Status.Conditions[0].Status = false, corev1.ConditionFalse
	}
	if s.container == nil {
		status.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
	}
	status.RestartCount = int32(s.exits)
	if s.exits > 0 {
		status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{
			ExitCode: 1, Message: s.lastExit, ContainerID: fmt.Sprintf("containerd://%s-%d", s.manifest.hash, s.exits),
		}
	}
	return pod
}
