//go:build linux

package release

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/host"
)

const (
	testVersion = "v1.34.3"
	testPath    = "/" + testVersion + "/bin/linux/amd64/"
)

// localMachine runs scripts here. The first uploads, as many as spoil says, gain a byte on the way.
type localMachine struct{ uploads, spoil atomic.Int32 }

func (*localMachine) Run(ctx context.Context, script host.Script) ([]byte, error) {
	if strings.Contains(fmt.Sprint(script.Args), "secret") {
		return nil, errors.New("a password is on the command line")
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-c", script.Text, script.Name}, script.Args...)...)
	cmd.Env, cmd.Stdin, cmd.Stderr = []string{"LC_ALL=C", "PATH=" + os.Getenv("PATH")},
		bytes.NewReader(script.Stdin), &stderr
	output, err := cmd.Output()
	if err != nil {
		return output, fmt.Errorf("%w: %s", err, &stderr)
	}
	return output, nil
}

func (m *localMachine) RunDetached(ctx context.Context, _ string, script host.Script) ([]byte, error) {
	return m.Run(ctx, script)
}

func (m *localMachine) Upload(ctx context.Context, path string, content io.ReaderAt, size int64) error {
	data, err := io.ReadAll(io.NewSectionReader(content, 0, size))
	if err != nil {
		return err
	}
	if m.uploads.Add(1) <= m.spoil.Load() {
		data = append(data, '\n')
	}
	// Written by another process: a child that this one forked meanwhile would keep the file busy.
	_, err = m.Run(ctx, host.Script{Text: `cat >"$1"`, Args: []string{path}, Stdin: data})
	return err
}

func printing(text string) string { return "#!/bin/sh\necho '" + text + "'\n" }

func (p pages) publish(binary, content string) {
	p[testPath+binary], p[testPath+binary+".sha256"] = content, checksumOf(content)
}

func goodRelease() pages {
	release := pages{}
	release.publish("kubeadm", printing("v1.34.3"))
	release.publish("kubelet", printing("Kubernetes v1.34.3+vendor.1"))
	release.publish("kubectl", printing("Client Version: v1.34.3\nKustomize Version: v5.7.1"))
	return release
}

// closedToNodes is a site with a password, that serves only the workstation.
func closedToNodes(t *testing.T, release pages) *Downloader {
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "secret" || !strings.HasPrefix(r.UserAgent(), "Go-") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		release.ServeHTTP(w, r)
	}))
	return downloaderFrom(t, Source{Mirror: strings.Replace(url, "://", "://me:secret@", 1)})
}

func localDownload(t *testing.T) (download, *localMachine) {
	machine := &localMachine{}
	return download{machine, "n1", testVersion, filepath.Join(t.TempDir(), "a 'dir' $é")}, machine
}

func TestStageSendsOnlyWhatIsNotWhole(t *testing.T) {
	release := goodRelease()
	downloader := closedToNodes(t, release)
	to, machine := localDownload(t)
	stage := func(wantUploads int32) {
		t.Helper()
		must(t, downloader.stage(t.Context(), to, "amd64", Installation{}))
		if got := machine.uploads.Load(); got != wantUploads {
			t.Errorf("%d uploads so far, want %d", got, wantUploads)
		}
		for _, binary := range binaries {
			if got, err := os.ReadFile(filepath.Join(to.dir, "bin",
				binary)); string(got) != release[testPath+binary] {
				t.Errorf("%s holds %q (%v)", binary, got, err)
			}
		}
	}
	machine.spoil.Store(1)
	stage(4)
	stage(4)
	must(t, os.Truncate(filepath.Join(to.dir, "bin/kubelet"), 12))
	stage(5)
}

func TestStageRefuses(t *testing.T) {
	for name, test := range map[string]struct{ kubelet, complaint string }{
		"another patch": {
			printing("Kubernetes v1.34.30"), "the kubelet staged on n1 prints version v1.34.30, not v1.34.3",
		},
		"a release candidate": {printing("Kubernetes v1.34.3-rc.1"), "prints version v1.34.3-rc.1"},
		"no version":          {printing("hello"), "prints version none"},
		"a program that cannot work": {
			printing("v1.34.3 needs GLIBC_9") + "exit 1", "does not run (v1.34.3 needs GLIBC_9)",
		},
	} {
		t.Run(name, func(t *testing.T) {
			release := goodRelease()
			release.publish("kubelet", test.kubelet)
			to, _ := localDownload(t)
			expectError(t,
				downloaderFrom(t, Source{Mirror: serve(t, release)}).stage(t.Context(), to, "amd64", Installation{}),
				test.complaint)
			expectAbsent(t, filepath.Join(to.dir, "bin/kubelet"))
		})
	}
}

func TestABinaryWithAWrongChecksumIsNeverRun(t *testing.T) {
	release, evidence := goodRelease(), filepath.Join(t.TempDir(), "ran")
	release[testPath+"kubelet"] += "touch " + evidence
	to, _ := localDownload(t)
	err := downloaderFrom(t, Source{Mirror: serve(t, release)}).stage(t.Context(), to, "amd64", Installation{})
	expectError(t, err, testPath+"kubelet has SHA-256", "repair the site's copy")
	expectAbsent(t, evidence)
	expectAbsent(t, filepath.Join(to.dir, "bin/kubelet"))
}

func TestStageGivesUpOnWhatKeepsArrivingDamaged(t *testing.T) {
	to, machine := localDownload(t)
	machine.spoil.Store(100)
	expectError(t, closedToNodes(t, goodRelease()).stage(t.Context(), to, "amd64", Installation{}),
		"twice failed its SHA-256 check on n1")
	if staged, _ := os.ReadDir(filepath.Join(to.dir, "bin")); len(staged) > 0 {
		t.Errorf("staged: %v", staged)
	}
}

func TestStageRefusesBadArguments(t *testing.T) {
	downloader, on := downloaderFrom(t, Source{Dir: t.TempDir()}), &host.Host{Node: "n1"}
	for _, test := range []struct{ architecture, version, dir, complaint string }{
		{"amd64", "v1.34", "/staged", "name one in full"},
		{"amd64", "v1.34.3/..", "/staged", "name one in full"},
		{"amd64", testVersion, "staged", "must be absolute"},
		{"amd64", testVersion, "/staged/..", "for this alone"},
		{"../amd64", testVersion, "/staged", "as its architecture"},
		{"", testVersion, "/staged", "as its architecture"},
	} {
		expectError(t, downloader.Stage(t.Context(), on, test.architecture, Installation{}, test.version, test.dir),
			test.complaint)
	}
}

func expectAbsent(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Lstat(path); err == nil {
		t.Errorf("%s exists", path)
	}
}
