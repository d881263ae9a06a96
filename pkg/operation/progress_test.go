package operation

import (
	"maps"
	"testing"
)

func TestNodesAreNumberedWithinTheirRound(t *testing.T) {
	got := positions([]*Step{
		{Node: WholeCluster}, {Node: "a"}, {Node: "b"},
		{Node: "b", Round: "etcd"}, {Node: "b", Round: "etcd"}, {Node: "a", Round: "etcd"}, {Node: "a", Round: "alone"},
	})
	if want := (map[turn]string{{"etcd", "b"}: "node 1 of 2, etcd", {"etcd", "a"}: "node 2 of 2, etcd"}); !maps.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}
