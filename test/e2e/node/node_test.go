//go:build e2e && linux

// Package node tests `kubectl cpjoin node` on real clusters.
package node

import (
	"testing"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

// TestLivedInCluster takes one hand-edited cluster from one control-plane node to four, the hard way.
// Each part starts where the one before it ended.
func TestLivedInCluster(t *testing.T) {
	r := rig{harness.Up(t, lab.Options{Workers: 3, ClusterConfiguration: "encryptionAlgorithm: ECDSA-P256"})}
	r.editPeerByHand(t)
	expectWorkloadsUntouched := r.Workload(t, 2, 3)
	for _, part := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"checks", r.testChecks},
		{"undo", r.testUndo},
		{"killed", r.testKilled},
		{"resumed", r.testResumed},
		{"fourth", r.testFourth},
		{"workloads", expectWorkloadsUntouched},
		{"secrets", r.testNoSecretInRequests},
	} {
		if !t.Run(part.name, part.run) {
			return
		}
	}
}
