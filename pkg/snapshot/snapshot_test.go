package snapshot

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/snapshot/snapshottest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestASnapshotWithNoRecordDescribesItself(t *testing.T) {
	dir, ca := t.TempDir(), snapshottest.CA(t)
	path := filepath.Join(dir, "etcd-20260301T120000Z-abcd.db")
	snapshottest.Write(t, path, ca)
	must(t, errors.Join(Verify(path), Walk(path), os.WriteFile(filepath.Join(dir, "junk.db"), []byte("junk"), 0o600),
		// As if another file had had the name.
		os.WriteFile(path+recordSuffix, []byte(`{"format": 1, "revision": 99, "checksum": "00"}`), 0o600)))
	entries, err := List(dir)
	must(t, err)
	if got := entries[0]; len(entries) != 2 || got.Revision != 12 || got.EtcdVersion != "3.5" ||
		!got.Time.Equal(snapshottest.Written) || !got.Cluster.CAs.Meet(FingerprintsOf(ca)) ||
		got.Cluster.CAs.Meet(FingerprintsOf(snapshottest.CA(t))) || entries[1].Problem == "" {
		t.Errorf("got %+v", entries)
	}
	if contents, err := Read(path); err != nil || len(contents.Members) != 2 || contents.Applied != 40 {
		t.Errorf("got %+v, %v", contents, err)
	}
}

func TestDamageIsAnError(t *testing.T) {
	path := filepath.Join(t.TempDir(), "etcd.db")
	snapshottest.Write(t, path, snapshottest.CA(t))
	data, err := os.ReadFile(path)
	must(t, err)
	for i := 2 * os.Getpagesize(); i < len(data); i++ {
		data[i] = 0xfe
	}
	must(t, os.WriteFile(path, data, 0o600))
	if _, err := Read(path); err == nil || Verify(path) == nil || Walk(path) == nil {
		t.Error("pages of garbage were taken for a database")
	}
}

func TestRotationDeletesOnlyWhatWasTakenForIt(t *testing.T) {
	dir, ca := t.TempDir(), snapshottest.CA(t)
	own := Cluster{Server: "https://a", CAs: FingerprintsOf(ca)}
	save := func(name string, hour int, of Cluster, rotates bool) string {
		path := filepath.Join(dir, name)
		snapshottest.Write(t, path, ca)
		must(t, Record{Cluster: of, Rotates: rotates, Time: time.Unix(int64(hour)*3600, 0)}.Save(path))
		must(t, os.WriteFile(path+PKISuffix, nil, 0o600))
		return path
	}
	snapshottest.Write(t, filepath.Join(dir, "old.db"), ca)
	save("by-hand.db", 1, own, false)
	save("same-ca.db", 1, Cluster{Server: "https://b", CAs: own.CAs}, true)
	save("same-tunnel.db", 1, Cluster{Server: own.Server, CAs: Fingerprints{"sha256:other"}}, true)
	oldest := save("z", 2, own, true)
	save("y", 3, own, true)
	// The clock has been set back.
	deleted, err := Rotate(EntryOf(save("newest", 0, own, true)), 2)
	if left, _ := os.ReadDir(dir); err != nil || fmt.Sprint(deleted) != "["+oldest+"]" || len(left) != 1+5*3 {
		t.Errorf("it deleted %q, and left %d files: %v", deleted, len(left), err)
	}
}

func TestKeysComeBackAsTheyWereSaved(t *testing.T) {
	path := filepath.Join(t.TempDir(), "keys")
	key, dir := host.NewFile("/etc/größer 大/ca.key", []byte("key"), 0o640),
		host.NewFile("/var/log/audit", []byte{}, 0o700)
	key.GID, dir.Kind = 7, host.Directory
	saved := PKI{
		Format: 1, Node: "n1", Endpoint: netip.MustParseAddrPort("[2001:db8::1]:6443"), ClusterConfiguration: "a: b\n",
		Files: host.Files{key.Path: key, dir.Path: dir},
	}
	must(t, saved.Save(path))
	if got, err := ReadPKI(path); err != nil || !reflect.DeepEqual(got, saved) || saved.Save(path) == nil {
		t.Errorf("got %+v, %v; or it was overwritten", got, err)
	}
	must(t, os.Truncate(path, 1024))
	if _, err := ReadPKI(path); err == nil {
		t.Error("half an archive was read")
	}
}

func TestAUsersOwnJSONIsInTheWay(t *testing.T) {
	path := filepath.Join(t.TempDir(), "prod")
	snapshottest.Write(t, path, nil)
	must(t, errors.Join(Record{}.Save(path), os.Remove(path)))
	stale := InTheWay(path)
	must(t, os.WriteFile(path+recordSuffix, []byte(`{"mine": true}`), 0o600))
	if got := InTheWay(path); stale != "" || got != path+recordSuffix {
		t.Errorf("got %q for a record of ours, and %q for the user's file", stale, got)
	}
}
