//go:build linux

package rescue

import (
	"errors"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/snapshot"
	"github.com/cpjoin/cpjoin/pkg/snapshot/snapshottest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestUnpackedDataIsOneMembersAtALaterRevision(t *testing.T) {
	for _, walDir := range []string{"wal", "data/member/wal", "data/member/log"} {
		t.Run(walDir, func(t *testing.T) { testUnpack(t, walDir) })
	}
}

func testUnpack(t *testing.T, walDir string) {
	dir := t.TempDir()
	from := filepath.Join(dir, "etcd.db")
	snapshottest.Write(t, from, snapshottest.CA(t))
	l := layout{name: "n9", peerURL: "https://192.0.2.9:2380", dataDir: dir + "/data",
		walDir: filepath.Join(dir, walDir)}
	w := &work{MoveIn: unpacked(l)}
	// Twice, as after a kill.
	must(t, errors.Join(unpack(from, false, l, 1000), moveIn(t.Context(), w), moveIn(t.Context(), w), clearStaging(w)))
	got, err := snapshot.Read(databaseIn(l.memberDir()))
	if left, _ := os.ReadDir(l.dataDir); err != nil || got.Revision != 1012 || len(got.Members) != 1 ||
		got.Members[0].Name != "n9" || len(left) != 1 || committedIndex(l) != 1 || got.Applied != 1 {
		t.Errorf("got %+v, %v, with %v in the directory", got, err, left)
	}
	must(t, os.Truncate(from, 9000))
	if err := unpack(from, true, l, 1); err == nil || exists(filepath.Join(l.dataDir, unpackedName)) {
		t.Errorf("half a database gave %v, or left something", err)
	}
}

func TestASecondRestorePassesWhatFollowedTheFirst(t *testing.T) {
	const source, busiest = 500, 10_000 * 3600
	seen := source + revisionBump(source, 0, time.Hour) + busiest
	if again := source + revisionBump(source, 0, 2*time.Hour); again <= seen {
		t.Errorf("a client has seen %d, and the cluster goes on at %d", seen, again)
	}
	if again := source + revisionBump(source, 5e12, 0); again <= 5e12 {
		t.Errorf("the member was at 5e12, and the cluster goes on at %d", again)
	}
}

func TestAMoveToAnotherDiskLosesNothing(t *testing.T) {
	other, err := os.MkdirTemp("/dev/shm", "move")
	must(t, err)
	defer os.RemoveAll(other)
	from, to := filepath.Join(t.TempDir(), "member"), filepath.Join(other, "aside/member")
	// A killed run has left half a copy.
	must(t, errors.Join(os.Mkdir(from, 0o700), os.WriteFile(from+"/db", []byte("whole"), 0o600),
		os.MkdirAll(other+"/aside/.partial-member/stale", 0o700)))
	must(t, errors.Join(move(t.Context(), from, to), move(t.Context(), from, to)))
	if data, _ := os.ReadFile(to + "/db"); string(data) != "whole" || exists(from) || exists(to+"/stale") {
		t.Errorf("got %q, or the old directory is still there", data)
	}
	must(t, os.Mkdir(from, 0o700))
	if move(t.Context(), from, to) == nil || !exists(from) {
		t.Error("what was never copied has been deleted")
	}
}

func TestAPeerIsToldByItsPort(t *testing.T) {
	defer func(ports []string) { usualPorts = ports }(usualPorts)
	usualPorts = nil
	stopped, running := httptest.NewServer(announcement{Node: "n2", Revision: 7}), httptest.NewTLSServer(nil)
	defer running.Close()
	got := probePeers(t.Context(), []peer{{URL: stopped.URL}, {URL: running.URL}})
	stopped.Close()
	got = append(got, probePeers(t.Context(), []peer{{URL: stopped.URL}})...)
	if got[0].State != peerStopped || got[0].Revision != 7 || got[1].State != peerAnswers || got[2].State != peerUp {
		t.Errorf("got %+v", got)
	}
}

func TestSavedManifestsAreFittedToTheMachine(t *testing.T) {
	path := kubeadm.ManifestPath(kubeadm.Etcd)
	const manifest = `{kind: Pod, spec: {containers: [{name: etcd, command: [etcd, "--name=n1", "--by-hand=10.0.0.12",
"--initial-advertise-peer-urls=https://10.0.0.1:2380", "--initial-cluster=n0=https://10.0.0.9:2380,n1=https://x"]}]}}`
	got := fitted(snapshot.PKI{
		Endpoint: netip.MustParseAddrPort("10.0.0.1:6443"),
		Files:    host.Files{path: host.NewFile(path, []byte(manifest), 0)},
	}, "new", netip.MustParseAddr("10.0.0.5"))
	for _, want := range []string{`"--name=new"`, "=10.0.0.12", `"--initial-cluster=new=https://10.0.0.5:2380"`} {
		if !strings.Contains(string(got[path].Data), want) {
			t.Errorf("%s lacks %s", got[path].Data, want)
		}
	}
}

func TestTheStateOfFormat1Opens(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, stateName), []byte(`{"format": 1, "work": {"remedy": "quorum", "dir": "/d",
"committed": true, "cleared": true, "aside": ["/a"], "moveIn": [{"from": "/b", "to": "/a"}]}}`), 0o600))
	s, err := readState(dir)
	if w := s.Work; err != nil || w.Remedy != goOnAlone || !w.Committed || !w.Cleared || w.MoveIn[0].To != w.Aside[0] {
		t.Errorf("got %+v, %v", w, err)
	}
	must(t, os.WriteFile(filepath.Join(dir, stateName), []byte(`{"format": 2}`), 0o600))
	if _, err := readState(dir); err == nil {
		t.Error("a later format was read")
	}
}
