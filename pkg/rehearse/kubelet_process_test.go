//go:build unix

package rehearse

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestASettingPassesOnlyIfSystemdCouldBeAsked(t *testing.T) {
	const withSetting = `case "$*" in *--property*) `
	for _, test := range []struct {
		name, systemdRun, reported string
		fails                      bool
	}{
		{name: "it applies", systemdRun: "true"},
		{
			name: "it does not", reported: "User=a\n",
			systemdRun: withSetting + "echo 'Job for run-u1.service failed' >&2; exit 1 ;; esac",
		},
		{name: "systemd does not know it", systemdRun: withSetting + "echo 'Unknown assignment' >&2; exit 1 ;; esac"},
		{name: "systemd does not answer", systemdRun: "echo 'Failed to connect to bus' >&2; exit 1", fails: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			dir := t.TempDir()
			err := os.WriteFile(filepath.Join(dir, "systemd-run"), []byte("#!/bin/sh\n"+test.systemdRun+"\n"), 0o700)
			if err != nil {
				t.Fatal(err)
			}
			t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
			reported, err := exec.CommandContext(t.Context(), "sh", "-c", kubeletProcessScript, "sh", "User=a").Output()
			if string(reported) != test.reported || (err != nil) != test.fails {
				t.Errorf("got %q and the error %v, want %q and an error: %t", reported, err, test.reported, test.fails)
			}
		})
	}
}
