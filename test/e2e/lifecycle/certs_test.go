//go:build e2e && linux

package lifecycle

import "testing"

func (r rig) testCerts(t *testing.T) { t.Skip("not written yet") }
