//go:build linux

package release

import (
	"os/exec"
	"strings"
	"testing"
)

// The script runs for real, on mounts of its own.
func TestProgramsAreStagedWhereTheyCanRun(t *testing.T) {
	if output, err := exec.Command("unshare", "-rm", "true").CombinedOutput(); err != nil {
		t.Skipf("no private mounts here: %v: %s", err, output)
	}
	const noexec = "mount -t tmpfs -o noexec test var; "
	for name, test := range map[string]struct{ setUp, want string }{
		"the usual place":         {"", Homes[0]},
		"/var is noexec":          {noexec, Homes[1]},
		"only the home is":        {"mkdir var/lib/cpjoin; mount -t tmpfs -o noexec test var/lib/cpjoin", Homes[1]},
		"/opt is noexec too":      {noexec + "mount --bind opt opt; mount -o remount,bind,noexec opt", Homes[2]},
		"/opt is read-only":       {noexec + "mount --bind opt opt; mount -o remount,bind,ro opt", Homes[2]},
		"/opt is in memory":       {noexec + "mount -t tmpfs -o mode=755 test opt", Homes[2]},
		"others may write":        {noexec + "chmod 777 opt; chmod 775 usr/local", Homes[3]},
		"nowhere else will do":    {noexec + "chmod 777 opt usr/local usr/lib", Homes[0]},
		"an earlier run's choice": {"mkdir usr/local/cpjoin-staged", Homes[2]},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			kind, err := exec.Command("stat", "-fc", "%T", root).Output()
			must(t, err)
			if string(kind) == "tmpfs\n" {
				t.Skip("the temporary directory is not on disk")
			}
			script := "set -e; umask 022; mkdir -p var/lib opt usr/local usr/lib\n" + test.setUp +
				"\nset +e; PATH=/usr/bin:/bin; systemctl() { :; }\n" + inspectScript
			command := exec.Command("unshare", "-rm", "sh", "-c", script, "test")
			for _, home := range Homes {
				command.Args = append(command.Args, root+home)
			}
			command.Dir = root
			output, err := command.CombinedOutput()
			if got := parseInstallation(strings.ReplaceAll(string(output), root, "")).Home(); err != nil ||
				got != test.want {
				t.Errorf("got %s, want %s: %v: %s", got, test.want, err, output)
			}
		})
	}
}
