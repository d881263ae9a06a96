package upgrade

import (
	"testing"

	"k8s.io/apimachinery/pkg/labels"
)

func TestTheJournalsCommandKeepsTheChoiceOfNodes(t *testing.T) {
	for want, options := range map[string]Options{
		"":                               {Selector: labels.Everything()},
		" --nodes n1,n2":                 {Nodes: []string{"n1", "n2"}},
		" -l 'zone=a' --before-node CMD": {Selector: labels.SelectorFromSet(labels.Set{"zone": "a"}), BeforeNode: "notify --token hunter2"},
		" --control-plane-only":          {ControlPlaneOnly: true},
	} {
		if got := options.command("v1.34.3"); got != "kubectl cpjoin upgrade apply v1.34.3"+want {
			t.Errorf("got %q, want the flags %q", got, want)
		}
	}
}
