package cluster

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// Node is all that a command knows of one node.
type Node struct {
	Name   string
	Object *corev1.Node
	// Pods are the mirror pods of its control-plane components.
	Pods staticpod.Manifests

	// Host and Machine are set once a helper pod has entered the node.
	Host    *host.Host
	Machine Machine
	// Files are those that the command has read there, and Manifests the components' among them.
	Files     host.Files
	Manifests staticpod.Manifests
	// Links resolves its certificates' paths and its other static pods' mounts, for a command that renews.
	Links host.RealPaths
}

// NodeOf wraps a Node object.
func NodeOf(object *corev1.Node) *Node {
	return &Node{Name: object.Name, Object: object, Pods: staticpod.Manifests{}}
}

// InControlPlane reports that the API shows the node as a control-plane node:
// by its label, or by a component's mirror pod.
//
// It is the widest of five tests, which differ for a node that is half joined, half removed or broken:
//   - InControlPlane asks whether the node has any trace of the role, so a label alone counts.
//   - State.ControlPlane asks whether it may serve or vote: it has a mirror pod of the API server or of etcd.
//   - RunsAPIServer asks whether a restart concerns an API server: the manifest is on disk, whatever the API shows.
//   - join's isControlPlane asks whether a promotion has nothing to do: the node is Ready and labelled,
//     and has every component's mirror pod, with no container that has exited and not come back.
//   - remove's inspectNodes asks whether it can take over: it was entered, and its API server's manifest parses.
func (n *Node) InControlPlane() bool { return len(n.Pods) > 0 || n.HasLabel(kubeadm.ControlPlaneRole) }

// RunsAPIServer reports whether the node has the API server's manifest, which is surer than a label or a mirror pod.
// Until the node's files have been read, it is InControlPlane.
func (n *Node) RunsAPIServer() bool {
	if n.Files == nil {
		return n.InControlPlane()
	}
	return n.Files.Has(kubeadm.ManifestPath(kubeadm.APIServer))
}

// RunsWindows reports a node that no helper pod can enter.
func (n *Node) RunsWindows() bool {
	return n.Object.Status.NodeInfo.OperatingSystem == "windows" || n.Object.Labels[corev1.LabelOSStable] == "windows"
}

// KubeletVersion is that of the kubelet that runs, which need not be the one on disk.
func (n *Node) KubeletVersion() string { return n.Object.Status.NodeInfo.KubeletVersion }

// AsRun is the node with its manifests in place of its mirror pods, which may be missing, or patched by a webhook.
func (n *Node) AsRun() *Node { return &Node{Name: n.Name, Object: n.Object, Pods: n.Manifests} }

// Ready reports whether the kubelet is in touch and says that it is ready.
func (n *Node) Ready() bool {
	return slices.ContainsFunc(n.Object.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue
	})
}

// HasLabel reports whether the label is set, even to an empty value.
func (n *Node) HasLabel(key string) bool {
	_, set := n.Object.Labels[key]
	return set
}

// Flags returns the flags with which a component runs on the node.
func (n *Node) Flags(component string) kubeadm.Flags { return n.Pods.Flags(component) }

// APIEndpoint is the node's API server address from its annotation, or from its flags if that is unusable.
func (n *Node) APIEndpoint() (netip.AddrPort, bool) {
	pod := n.Pods[kubeadm.APIServer]
	if pod == nil {
		return netip.AddrPort{}, false
	}
	endpoint, err := kubeadm.ParseAPIEndpoint(pod.Annotations[kubeadm.APIEndpointAnnotation])
	if err != nil {
		flags := n.Flags(kubeadm.APIServer)
		address, _ := flags.Get("advertise-address")
		port, _ := flags.Get("secure-port")
		endpoint, err = kubeadm.ParseAPIEndpoint(net.JoinHostPort(address,
			cmp.Or(port, strconv.Itoa(kubeadm.DefaultAPIPort))))
	}
	return endpoint, err == nil
}

// EtcdClientURLs is where the node's etcd member may answer: its annotation, and its flags in case that is wrong.
func (n *Node) EtcdClientURLs() []string {
	pod := n.Pods[kubeadm.Etcd]
	if pod == nil {
		return nil
	}
	advertised, _ := n.Flags(kubeadm.Etcd).Get("advertise-client-urls")
	first, _, _ := strings.Cut(advertised, ",")
	urls := slices.Compact([]string{pod.Annotations[kubeadm.EtcdURLAnnotation], first})
	return slices.DeleteFunc(urls, func(url string) bool { return kubeadm.URLHost(url) == "" })
}

// EtcdPeerURLs is where the node's etcd member says that its peers reach it.
func (n *Node) EtcdPeerURLs() []string {
	advertised, _ := n.Flags(kubeadm.Etcd).Get("initial-advertise-peer-urls")
	return strings.FieldsFunc(advertised, func(r rune) bool { return r == ',' })
}

// PodReady reports whether the pod passes its probes and is not being deleted.
func PodReady(pod *corev1.Pod) bool {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition.Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil
		}
	}
	return false
}
