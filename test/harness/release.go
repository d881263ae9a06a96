//go:build e2e && linux

package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// AtCommit returns the same workstation with the plugin of an earlier commit, which must be in this checkout's history.
func (r *Rig) AtCommit(tb testing.TB, commit string) *Rig {
	tb.Helper()
	// That release may need rights that this one has dropped.
	earlier := r.AsAdmin()
	earlier.plugin = filepath.Join(tb.TempDir(), "kubectl-cpjoin")
	build := exec.CommandContext(tb.Context(), "sh", "-ec", `
		git -C "$(git rev-parse --show-toplevel)" archive "$1" | tar -x -C "$2"
		go build -C "$2" -buildvcs=false -o "$3" ./cmd/kubectl-cpjoin`, "sh", commit, tb.TempDir(), earlier.plugin)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		tb.Fatalf("building the plugin of %s: %v\n%s", commit, err, output)
	}
	return earlier
}
