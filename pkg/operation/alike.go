package operation

import (
	"strings"

	"github.com/cpjoin/cpjoin/pkg/filter"
)

// Alike gathers what is the same for several nodes, so that it is shown once.
type Alike[T any] struct {
	// Groups are in the order of their first nodes.
	Groups []Group[T]
	index  map[string]int
}

// Group is nodes that are alike, and the value of the first.
type Group[T any] struct {
	Nodes []string
	Value T
}

// Add puts the node with those that had the same key.
func (a *Alike[T]) Add(node, key string, value T) {
	if a.index == nil {
		a.index = map[string]int{}
	}
	if _, known := a.index[key]; !known {
		a.index[key], a.Groups = len(a.Groups), append(a.Groups, Group[T]{Value: value})
	}
	group := &a.Groups[a.index[key]]
	group.Nodes = append(group.Nodes, node)
}

// ChangedLines leaves out a unified diff's names and context, which has each node's own addresses.
func ChangedLines(diff string) string {
	return strings.Join(filter.Where(strings.Split(diff, "\n"), func(line string) bool {
		return !strings.HasPrefix(line, " ") && !strings.HasPrefix(line, "@@") &&
			!strings.HasPrefix(line, "--- ") && !strings.HasPrefix(line, "+++ ")
	}), "\n")
}
