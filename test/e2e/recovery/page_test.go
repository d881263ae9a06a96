//go:build e2e && linux

package recovery

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cpjoin/cpjoin/test/harness"
)

const (
	pagePath    = "../../../docs/recovery.md"
	workstation = 0
)

// places gives the machines that a block's first line stands for.
type places map[string][]int

var onWorkstation = places{"On the workstation": {workstation}}

// blocksUnder returns the page's fenced blocks between a heading and the next.
func blocksUnder(t *testing.T, heading string) (blocks []string) {
	t.Helper()
	page, err := os.ReadFile(pagePath)
	harness.Must(t, err)
	current, fenced := "", false
	for line := range strings.Lines(string(page)) {
		switch {
		case strings.HasPrefix(line, "```"):
			fenced = !fenced
			if fenced && current == heading {
				blocks = append(blocks, "")
			}
		case fenced && current == heading:
			blocks[len(blocks)-1] += line
		case !fenced && strings.HasPrefix(line, "#"):
			current = strings.Trim(line, "# \n")
		}
	}
	if len(blocks) == 0 {
		t.Fatalf("%s has no commands under %q", pagePath, heading)
	}
	return blocks
}

// follow runs a section's blocks unchanged and in order, and ends the test at the first command that fails.
func (r rig) follow(t *testing.T, heading string, where places, variables ...string) {
	t.Helper()
	for _, block := range blocksUnder(t, heading) {
		place, _, _ := strings.Cut(strings.TrimPrefix(block, "# "), "\n")
		if len(where[place]) == 0 {
			t.Fatalf("%q has a block for %q, which this test does not know", heading, place)
		}
		for _, machine := range where[place] {
			output, err := r.bash(t, machine, variables, "-ec", block)
			t.Logf("%s %s: %s (%d)\n%s", time.Now().Format(time.TimeOnly), heading, place, machine, output)
			if err != nil {
				t.Fatalf("%v in:\n%s", err, block)
			}
		}
	}
}

// look returns what a section's first block prints on a node.
// Its commands are there to show failures, so they may fail.
func (r rig) look(t *testing.T, heading string, node int) string {
	t.Helper()
	output, _ := r.bash(t, node, nil, "-c", blocksUnder(t, heading)[0])
	return output
}

func (r rig) bash(t *testing.T, machine int, variables []string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	argv := append(append(append([]string{"env"}, variables...), "bash"), args...)
	var cmd *exec.Cmd
	if machine == workstation {
		// kubectl finds the plugin on PATH.
		cmd = r.Command(ctx, "sh", append([]string{"-c", `PATH=$0:$PATH exec "$@"`, r.pluginDir(t)}, argv...)...)
		cmd.Env = append(cmd.Environ(), "HOME="+r.Home)
	} else {
		cmd = r.Node(machine).Command(ctx, argv...)
	}
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func (r rig) pluginDir(t *testing.T) string {
	args := r.PluginCommand(t).Args
	return filepath.Dir(args[len(args)-1])
}
