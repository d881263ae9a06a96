package sim

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/host"
)

func TestAScriptWithNoModelFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New(Topology{ControlPlanes: 1}, 1, nil)
		defer c.Close()
		on := must(c.Hosts().Open(t.Context(), &corev1.Node{ObjectMeta: named("", Worker)}, "pause"))
		_, err := on.Run(t.Context(), host.Script{Name: "novel", Text: "true"})
		if broken := c.Violations(); err == nil || len(broken) != 1 || broken[0].Rule != Unmodelled {
			t.Errorf("got %v, and %v", err, broken)
		}
	})
}

func TestACaseReadsBackFromItsText(t *testing.T) {
	played := Case{
		"node/3", 7, []Strike{{Fault: Kill, At: "exec w1 guard hold join-files#1"}, {Fault: Reboot, After: 12}},
	}
	if read, err := ParseCase(played.String()); err != nil || read.Seed != 7 || read.Scenario != "node/3" ||
		!slices.Equal(read.Strikes, played.Strikes) {
		t.Errorf("got %v, %v", read, err)
	}
	if _, err := ParseCase("node/3, seed 1, smite at exec w1 true#1"); err == nil {
		t.Error("an unknown fault was accepted")
	}
}

func TestTheLastControlPlaneNodeStays(t *testing.T) {
	s := removal(Topology{ControlPlanes: 3})
	s.Topology = Topology{ControlPlanes: 1}
	broken := play(t, s, Case{}, nil).Violations
	if len(broken) != 1 || broken[0].Rule != NotConverged ||
		!strings.Contains(broken[0].Detail, "no other control-plane node") {
		t.Errorf("got %v", broken)
	}
}

func TestTheSeedDecidesTheOrderOfCalls(t *testing.T) {
	calls := func(seed uint64) string {
		s, played := find(t, fmt.Sprintf("remove-dead/3, seed %d, interrupt at api create configmaps#1", seed))
		result := play(t, s, played, nil)
		if result.Struck != 1 || result.Runs != 2 {
			t.Errorf("%d strikes and %d runs", result.Struck, result.Runs)
		}
		return fmt.Sprint(result.Calls)
	}
	if first := calls(1); first != calls(1) || first == calls(2) {
		t.Error("one seed must give one order, and another seed another")
	}
}
