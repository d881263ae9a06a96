package images

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/cluster"
)

// Selection chooses nodes. A node must meet every condition that is set.
type Selection struct {
	cluster.Selection
	ControlPlaneOnly bool
}

// Target is a node that is to have images.
type Target struct {
	node *cluster.Node
	// named means that the user asked for this very node, so that it cannot just be skipped.
	named bool
}

// Targets returns the chosen nodes, by name. The state must have the workers.
func (s Selection) Targets(state *cluster.State) ([]Target, error) {
	var targets []Target
	for _, node := range state.Sorted() {
		if s.Has(node) && (node.InControlPlane() || !s.ControlPlaneOnly) {
			targets = append(targets, Target{node: node, named: slices.Contains(s.Nodes, node.Name)})
		}
	}
	unknown := slices.DeleteFunc(slices.Clone(s.Nodes), func(name string) bool { return state.Nodes[name] != nil })
	switch {
	case len(unknown) > 0:
		return nil, fmt.Errorf("there is no node named %s; `kubectl get nodes` lists them",
			strings.Join(unknown, " or "))
	case len(targets) == 0:
		return nil, errors.New(
			"no node meets all of --nodes, --selector and --control-plane-only; see `kubectl get nodes --show-labels`")
	}
	return targets, nil
}
