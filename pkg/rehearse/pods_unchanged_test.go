//go:build linux

package rehearse

import (
	"os/exec"
	"testing"
)

func TestAnOldFileCountsAsChangedOnceThePathNewlyLeadsToIt(t *testing.T) {
	// The times have whole seconds. A directory that only gets another entry has not changed what the path means.
	const changes = `cd "$DIR"
		mkdir kept staged && touch kept/file staged/file && ln -s inner outer
		sleep 1.1; touch started; since=$(stat -c %Z started)
		touch kept/other; mv staged moved; ln -s kept/file inner
		for name in kept/file moved/file inner outer; do
			[ "$(change_times "$DIR/$name" | sort -n | tail -n 1)" -lt "$since" ] || printf '%s ' $name
		done`
	command := exec.CommandContext(t.Context(), "sh", "-c", podsScript+changes)
	command.Env = append(command.Environ(), "DIR="+t.TempDir())
	if changed, err := command.CombinedOutput(); err != nil || string(changed) != "moved/file inner outer " {
		t.Errorf("changed: %s, %v", changed, err)
	}
}
