//go:build e2e && linux

package lifecycle

import "testing"

func (r rig) testRemove(t *testing.T) { t.Skip("not written yet") }
