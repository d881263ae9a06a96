package upgrade

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

func TestTheJournalsCommandKeepsTheChoiceOfNodes(t *testing.T) {
	for want, options := range map[string]Options{
		"":               {Selection: cluster.Selection{Selector: labels.Everything()}},
		" --nodes n1,n2": {Selection: cluster.Selection{Nodes: []string{"n1", "n2"}}},
		" -l 'zone=a' --before-node CMD": {
			Selection:  cluster.Selection{Selector: labels.Set{"zone": "a"}.AsSelector()},
			BeforeNode: "notify --token hunter2",
		},
		" --control-plane-only": {ControlPlaneOnly: true},
	} {
		if got := options.command("v1.34.3"); got != "kubectl cpjoin upgrade apply v1.34.3"+want {
			t.Errorf("got %q, want the flags %q", got, want)
		}
	}
}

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
