//go:build linux

package guard

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// machine runs guard.sh under a temporary root, with a systemctl that does nothing.
type machine struct {
	t          *testing.T
	root, text string
}

func newMachine(t *testing.T) machine {
	m := machine{t: t, root: t.TempDir()}
	m.text = strings.NewReplacer("home=/var/lib/cpjoin", "home="+m.root+"/home", "units=/etc/systemd/system",
		"units="+m.root+"/units").Replace(script)
	m.write("units/.keep", "")
	m.write("bin/systemctl", "#!/bin/sh\n")
	m.write("bin/sleep", "#!/bin/sh\n")
	return m
}

func (m machine) path(name string) string { return filepath.Join(m.root, name) }

func (m machine) write(name, text string) {
	m.t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(m.path(name)), 0o700),
		os.WriteFile(m.path(name), []byte(text), 0o700)); err != nil {
		m.t.Fatal(err)
	}
}

func (m machine) expectFile(name, want string) {
	m.t.Helper()
	if got, _ := os.ReadFile(m.path(name)); string(got) != want { // a missing file is empty
		m.t.Errorf("%s holds %q, want %q", name, got, want)
	}
}

// call fails the test unless the script ends with that status, and returns all that it printed.
func (m machine) call(status int, verb string, args ...string) string {
	m.t.Helper()
	cmd := exec.Command("sh", append([]string{"-c", m.text, "guard", verb, "test"}, args...)...)
	cmd.Env = append(os.Environ(), "SELF="+m.text, "PATH="+m.path("bin")+":"+os.Getenv("PATH"))
	output, _ := cmd.CombinedOutput() // the status says it all
	if got := cmd.ProcessState.ExitCode(); got != status {
		m.t.Fatalf("%s ended with %d, want %d: %s", verb, got, status, output)
	}
	return string(output)
}

// change arms a guard over one file that exists and one that does not, and writes both.
func (m machine) change() {
	m.write("etc/old", "before")
	m.call(0, "begin", "3", m.path("etc/old"), m.path("etc/new/file"))
	m.write("etc/old", "after")
	m.write("etc/new/file", "after")
}

func (m machine) expectNothingLeft() {
	m.t.Helper()
	for _, name := range []string{"home", "units/cpjoin-guard-test.service"} {
		if _, err := os.Lstat(m.path(name)); err == nil {
			m.t.Errorf("%s is left", name)
		}
	}
}

func TestConfirmKeepsTheChange(t *testing.T) {
	m := newMachine(t)
	m.change()
	m.call(0, "confirm")
	m.call(0, "confirm")
	m.expectFile("etc/old", "after")
	m.expectNothingLeft()
}

func TestConfirmFinishesOneThatWasCutShort(t *testing.T) {
	m := newMachine(t)
	m.change()
	if err := os.Remove(m.path("home/guards/test/state")); err != nil {
		t.Fatal(err)
	}
	m.call(0, "confirm")
	m.expectFile("etc/old", "after")
	m.expectNothingLeft()
}

func TestTheTimerPutsFilesBackAndSaysWhy(t *testing.T) {
	m := newMachine(t)
	m.change()
	m.call(0, "timer")
	m.expectFile("etc/old", "before")
	if _, err := os.Stat(m.path("etc/new")); err == nil {
		t.Error("a directory that the change made is left")
	}
	if got := m.call(statusGone, "confirm"); !strings.Contains(got, "heard nothing from the workstation") {
		t.Errorf("confirm says %q", got)
	}
	if got := m.call(0, "list"); got != "test fired\n" {
		t.Errorf("list says %q", got)
	}
	m.call(0, "restore")
	m.expectNothingLeft()
}

func TestAGuardThatFiredWithoutAReportCannotBeConfirmed(t *testing.T) {
	m := newMachine(t)
	m.change()
	// As on a full disk, the directory for reports cannot be made.
	m.write("home/reports", "")
	m.call(0, "timer")
	m.expectFile("etc/old", "before")
	if err := os.Remove(m.path("home/reports")); err != nil {
		t.Fatal(err)
	}
	if got := m.call(statusGone, "confirm"); !strings.Contains(got, "rolled back") {
		t.Errorf("confirm says %q", got)
	}
	m.call(0, "restore")
	m.expectNothingLeft()
}

func TestTheFirstBackupCounts(t *testing.T) {
	m := newMachine(t)
	m.change()
	m.call(0, "begin", "3", m.path("etc/old"))
	m.call(0, "restore")
	m.expectFile("etc/old", "before")
	m.expectNothingLeft()
}

func TestAProgramComesBackWhetherOrNotItWasReplaced(t *testing.T) {
	m, old := newMachine(t), strings.Repeat("old program\n", 1<<20)
	m.write("usr/replaced", old)
	m.write("usr/untouched", old)
	m.call(0, "begin", "3", m.path("usr/replaced"), m.path("usr/untouched"))
	m.write("usr/new", "new program")
	if err := os.Rename(m.path("usr/new"), m.path("usr/replaced")); err != nil {
		t.Fatal(err)
	}
	m.call(0, "restore")
	for _, name := range []string{"usr/replaced", "usr/untouched"} {
		if got, err := os.ReadFile(m.path(name)); string(got) != old {
			t.Errorf("%s holds %.20q: %v", name, got, err)
		}
	}
	m.expectNothingLeft()
}

func TestAHeldGuardNeverFires(t *testing.T) {
	m := newMachine(t)
	m.change()
	m.call(0, "hold")
	m.call(0, "timer")
	m.expectFile("etc/old", "after")
	m.call(0, "restore")
	m.expectFile("etc/old", "before")
}

func TestAWaitForTheJobEndsWithNews(t *testing.T) {
	m := newMachine(t)
	m.change()
	m.write("home/guards/test/job", "running\n")
	m.write("home/guards/test/job.awaited", "kube-apiserver\n")
	m.write("bin/sleep", "#!/bin/sh\nprintf . >>"+m.path("pauses")+"\n")
	if got := m.call(0, "await-job", "etcd"); got != "running\nkube-apiserver\n" {
		t.Errorf("got %q", got)
	}
	m.expectFile("pauses", ".")
}
