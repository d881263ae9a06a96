//go:build linux

package upgrade

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// The scripts run for real, in a directory that stands for /var/lib/cpjoin.
func TestThePreparedProgramsOutliveEveryRunButTheUpgrade(t *testing.T) {
	home := t.TempDir() + "/cpjoin"
	prepared, work, plan := home+"/prepared", home+"/upgrade", home+"/plan-x"
	run := func(script string, args ...string) {
		t.Helper()
		script = "systemctl() { :; }\n" + script
		if output, err := exec.Command("sh", append([]string{"-c", script, "test"}, args...)...).CombinedOutput(); err != nil {
			t.Fatalf("%q: %v: %s", args, err, output)
		}
	}
	stage := func(names ...string) {
		run(`cd "$1" && shift && for name; do mkdir -p "${name%/*}" && echo "$name" >"$name"; done`,
			append([]string{filepath.Dir(home)}, names...)...)
	}
	expect := func(want string) {
		t.Helper()
		var files []string
		_ = fs.WalkDir(os.DirFS(home), ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				files = append(files, name)
			}
			return err
		})
		if got := strings.Join(files, " "); got != want {
			t.Fatalf("the node has %q, want %q", got, want)
		}
	}

	stage("cpjoin/prepared/v1.34.1/bin/kubelet", "cpjoin/upgrade/v1.34.3/bin/kubelet", "cpjoin/upgrade/v1.34.3/holds",
		"cpjoin/upgrade/v1.35.0/bin/kubelet")
	for range 2 {
		run(preparedScript, "keep", prepared, work, "v1.34.3", "v1.35.0")
	}
	run(`rm "$1"`, work+"/v1.34.3/holds")
	run(clearScript, home, work)
	const both = "prepared/format prepared/v1.34.3/bin/kubelet prepared/v1.35.0/bin/kubelet"
	expect(both)
	if format, _ := os.ReadFile(prepared + "/format"); string(format) != preparedFormat+"\n" {
		t.Errorf("the format is %q", format)
	}

	run(preparedScript, "use", prepared, plan, "v1.34.3", "v1.36.0")
	expect("plan-x/v1.34.3/bin/kubelet " + both)
	run(`[ "$1" -ef "$2" ]`, plan+"/v1.34.3/bin/kubelet", prepared+"/v1.34.3/bin/kubelet")
	run(clearScript, home, plan)
	expect(both)

	run(clearScript, home, work, "v1.34.3")
	expect("prepared/format prepared/v1.35.0/bin/kubelet")
	run(clearScript, home, work, "v1.35.0")
	if _, err := os.Stat(home); err == nil {
		t.Error("the directory is left")
	}

	// With the programs in another home, a guard in the usual one still keeps them, and then both homes go.
	usual := filepath.Dir(home) + "/usual"
	stage("usual/guards/upgrade/state", "usual/prepared/format", "usual/prepared/v1.35.0/bin/kubelet")
	run(preparedScript, "use", usual+"/prepared", work, "v1.35.0")
	run(clearScript, usual+" "+home, usual+"/upgrade")
	expect("upgrade/v1.35.0/bin/kubelet")
	run(`rm -r "$1"`, usual+"/guards")
	run(clearScript, usual+" "+home, usual+"/upgrade", "v1.35.0")
	if left, _ := os.ReadDir(filepath.Dir(home)); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}
