//go:build e2e && linux

// Package faults injects faults into real runs of the plugin, from outside, at the steps that their plans list.
// See docs/faults.md.
package faults

import (
	"testing"

	"github.com/cpjoin/cpjoin/test/lab"
)

// TestSample deals the four faults out to the four commands, and draws a step for each.
func TestSample(t *testing.T) {
	s := newSite(t, lab.Options{Version: oldVersion, ControlPlanes: 2, Workers: 1, Images: []string{newVersion}})
	s.witness = newWitness(t, s.Rig)
	t.Logf("the seed is %d", *seed)
	dealt := randomFor("faults").Perm(len(everyFault))
	for i, c := range []*command{promotion(3), socketMigration(3), controlPlaneUpgrade(1), removal(3)} {
		u := s.begin(t, c, newPace())
		cases := casesOf(c, u.run.plan, []fault{everyFault[dealt[i]]})
		drawn := cases[randomFor(c.name).IntN(len(cases))]
		// A step that runs beside another may end before it is known to have begun, and is then struck just after.
		target, _ := u.reach(drawn)
		if !t.Run(drawn.String(), func(t *testing.T) { u.strike(t, drawn, target) }) {
			return
		}
	}
}
