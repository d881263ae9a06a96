// Package cluster observes a cluster, and the machines in it, into plain values.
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
)

// State is what the API server says about the control plane. Its size does not grow with the workers.
type State struct {
	// ServerVersion is that of the API server that answered.
	ServerVersion string
	// Config is valid only if ConfigProblem is empty.
	Config        kubeadm.ClusterConfiguration
	ConfigProblem string
	// ClusterInfoServer is the URL that kube-public/cluster-info gives to joining nodes, if any.
	ClusterInfoServer string
	// KubesprayBalancer names one of the static pods by which Kubespray's workers reach the API, if there are any.
	KubesprayBalancer string
	// Nodes holds the control-plane nodes, and the others that were asked for and exist.
	Nodes map[string]*Node
}

// Node is a Node with the mirror pods of its control-plane components.
type Node struct {
	*corev1.Node
	// Pods is keyed by component.
	Pods map[string]*corev1.Pod
}

// ControlPlane returns the nodes that run an API server or etcd, sorted by name.
func (s *State) ControlPlane() []*Node {
	var nodes []*Node
	for _, node := range s.Nodes {
		if node.Pods[kubeadm.APIServer] != nil || node.Pods[kubeadm.Etcd] != nil {
			nodes = append(nodes, node)
		}
	}
	slices.SortFunc(nodes, func(a, b *Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes
}

// PauseImage returns a sandbox image that the node has, or else the one that kubeadm would pull.
func (s *State) PauseImage(node *corev1.Node) string {
	release, _ := kubeadm.ReleaseOf(s.Config.KubernetesVersion)
	expected := s.Config.ImageRepository + "/pause:" + release.PauseTag
	var present []string
	for _, image := range node.Status.Images {
		for _, name := range image.Names {
			if host.IsPauseImage(name) && !strings.Contains(name, "@") {
				present = append(present, name)
			}
		}
	}
	if len(present) == 0 || slices.Contains(present, expected) {
		return expected
	}
	return present[0]
}

// Ready reports whether the kubelet is in touch and says that it is ready.
func (n *Node) Ready() bool {
	return slices.ContainsFunc(n.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue
	})
}

// HasLabel reports whether the label is set, even to an empty value.
func (n *Node) HasLabel(key string) bool {
	_, set := n.Labels[key]
	return set
}

// Flags returns the options with which a component runs on the node.
func (n *Node) Flags(component string) kubeadm.Flags {
	pod := n.Pods[component]
	if pod == nil {
		return nil
	}
	return kubeadm.ContainerFlags(kubeadm.ComponentContainer(pod, component))
}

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
		endpoint, err = kubeadm.ParseAPIEndpoint(net.JoinHostPort(address, cmp.Or(port, strconv.Itoa(kubeadm.DefaultAPIPort))))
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
