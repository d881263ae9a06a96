package upgrade

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

func TestASuspendedNodeStillNeedsItsConfig(t *testing.T) {
	j := &job{journal: operation.Entries[journalEntry]{Left: map[string]journalEntry{"earlier": {NewConfig: true}}}}
	j.aheadOfConfig.Store("now", true)
	for name, want := range map[string]bool{"earlier": true, "now": true, "other": false} {
		n := &node{job: j, Node: &cluster.Node{Object: &corev1.Node{}}}
		n.Name = name
		if n.entry().NewConfig != want {
			t.Errorf("%s has the entry %+v", name, n.entry())
		}
	}
}
