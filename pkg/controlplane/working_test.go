package controlplane

import "testing"

func TestBusyMeansMoreThanLogging(t *testing.T) {
	earlier := work{centiseconds: 5000, bytes: 1 << 30}
	for name, c := range map[string]struct {
		more work
		busy bool
	}{
		"a learner that is cut off":   {work{40, 8 << 10}, false},
		"receiving at 1 Mbit/s":       {work{40, 3750_000}, true},
		"indexing on a quarter core":  {work{750, 0}, true},
		"killed, and not started yet": {work{-5000, -1 << 30}, false},
	} {
		now := work{earlier.centiseconds + c.more.centiseconds, earlier.bytes + c.more.bytes}
		if now.busySince(earlier) != c.busy {
			t.Errorf("%s: busy is %t", name, !c.busy)
		}
	}
}
