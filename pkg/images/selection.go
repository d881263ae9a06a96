package images

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// Selection chooses nodes. A node must meet every condition that is set.
type Selection struct {
	Names            []string
	Labels           labels.Selector
	ControlPlaneOnly bool
}

// Target is a node that is to have images.
type Target struct {
	node         *cluster.Node
	controlPlane bool
	// named means that the user asked for this very node, so that it cannot just be skipped.
	named bool
}

// Targets returns the chosen nodes, in the order given.
func (s Selection) Targets(nodes []corev1.Node, state *cluster.State) ([]Target, error) {
	var targets []Target
	unknown := slices.Clone(s.Names)
	for i := range nodes {
		node := &cluster.Node{Node: &nodes[i]}
		unknown = slices.DeleteFunc(unknown, func(name string) bool { return name == node.Name })
		observed := state.Nodes[node.Name]
		target := Target{
			node: node, named: slices.Contains(s.Names, node.Name),
			controlPlane: node.HasLabel(kubeadm.ControlPlaneRole) || observed != nil && len(observed.Pods) > 0,
		}
		if s.includes(target) {
			targets = append(targets, target)
		}
	}
	switch {
	case len(unknown) > 0:
		return nil, fmt.Errorf("there is no node named %s; `kubectl get nodes` lists them", strings.Join(unknown, " or "))
	case len(targets) == 0:
		return nil, errors.New("no node meets all of --nodes, --selector and --control-plane-only; see `kubectl get nodes --show-labels`")
	}
	return targets, nil
}

func (s Selection) includes(target Target) bool {
	return (len(s.Names) == 0 || target.named) &&
		(s.Labels == nil || s.Labels.Matches(labels.Set(target.node.Labels))) &&
		(target.controlPlane || !s.ControlPlaneOnly)
}
