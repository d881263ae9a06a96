//go:build e2e && linux

// Package lifecycle tests the commands that look after a control plane once it stands.
package lifecycle

import (
	"testing"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

type rig struct{ *harness.Rig }

// TestLifecycle's parts share three control-plane nodes and a worker. Each but the last leaves them
// healthy, so any one can run alone.
func TestLifecycle(t *testing.T) {
	r := rig{harness.Up(t, lab.Options{ControlPlanes: 3, Workers: 1})}
	r.DiagnoseOnFailure(t)
	_ = t.Run("status", r.testStatus) && t.Run("certs", r.testCerts) && t.Run("remove", r.testRemove)
}
