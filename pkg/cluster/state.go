// Package cluster observes a cluster, and the machines in it, into plain values.
package cluster

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// State is what the API server says about the control plane. Its size does not grow with the workers.
type State struct {
	// ServerVersion is that of the API server that answered.
	ServerVersion string
	// Config is the ClusterConfiguration in kubeadm-config. It is valid only if ConfigProblem is empty.
	Config        kubeadm.ClusterConfiguration
	ConfigProblem string
	// ClusterInfoServer is the URL that kube-public/cluster-info gives to joining nodes, if any.
	ClusterInfoServer string
	// ClusterInfoCA is the CA's certificate that it gives them, as PEM.
	ClusterInfoCA []byte
	// KubesprayBalancer names one of the static pods by which Kubespray's workers reach the API, if there are any.
	KubesprayBalancer string
	// Nodes holds the control-plane nodes, and the others that were asked for and exist.
	Nodes map[string]*Node
}

// Sorted returns the nodes by name.
func (s *State) Sorted() []*Node {
	return slices.SortedFunc(maps.Values(s.Nodes), func(a, b *Node) int { return strings.Compare(a.Name, b.Name) })
}

// ControlPlane returns the nodes that have a mirror pod of the API server or of etcd, by name.
func (s *State) ControlPlane() []*Node {
	return slices.DeleteFunc(s.Sorted(), func(n *Node) bool {
		return n.Pods[kubeadm.APIServer] == nil && n.Pods[kubeadm.Etcd] == nil
	})
}

// Selection is --nodes and --selector. A node must meet each one that is set.
type Selection struct {
	Nodes    []string
	Selector labels.Selector
}

// Has reports whether the node is selected.
func (s Selection) Has(n *Node) bool {
	return (len(s.Nodes) == 0 || slices.Contains(s.Nodes, n.Name)) &&
		(s.Selector == nil || s.Selector.Matches(labels.Set(n.Object.Labels)))
}
