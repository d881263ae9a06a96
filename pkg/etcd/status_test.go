package etcd

import (
	"crypto/sha256"
	"os"
	"path/filepath"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/cpjoin/cpjoin/pkg/snapshot"
)

// statusOf has a member per letter: V a healthy voter, x a failed one, L a learner.
func statusOf(members string) Status {
	var status Status
	for i, kind := range members {
		member := Member{ID: uint64(i + 1), Learner: kind == 'L'}
		if kind == 'x' {
			member.Problem = "down"
		}
		status.Members = append(status.Members, member)
	}
	return status
}

func TestSafeToRemoveTheLastListed(t *testing.T) {
	for members, safe := range map[string]bool{
		"V": false, "VV": true, "VL": true, "LV": false, "VVx": true, "VxV": false, "VVVxx": true,
		"VVxxV": false, "VVxL": true,
	} {
		if err := statusOf(members).SafeToRemove(uint64(len(members))); (err == nil) != safe {
			t.Errorf("%s: %v", members, err)
		}
	}
}

func TestHealthy(t *testing.T) {
	alarmed := statusOf("VVV")
	alarmed.Alarms = []string{"NOSPACE on a"}
	if statusOf("VVL").Healthy() != nil || statusOf("VVx").Healthy() == nil || alarmed.Healthy() == nil {
		t.Error("only a cluster whose voters all answer, with no alarm, is healthy")
	}
}

func snapshotWith(t *testing.T, bucket string) []byte {
	t.Helper()
	path := filepath.Join(t.TempDir(), "db")
	database, err := bolt.Open(path, 0o600, nil)
	if err != nil {
		t.Fatal(err)
	}
	err = database.Update(func(tx *bolt.Tx) error {
		keys, err := tx.CreateBucket([]byte(bucket))
		if err != nil {
			return err
		}
		return keys.Put([]byte("k"), []byte("v"))
	})
	database.Close()
	data, readErr := os.ReadFile(path)
	if err != nil || readErr != nil {
		t.Fatal(err, readErr)
	}
	digest := sha256.Sum256(data)
	return append(data, digest[:]...)
}

func TestVerifySnapshot(t *testing.T) {
	whole, flipped := snapshotWith(t, "key"), snapshotWith(t, "key")
	flipped[len(flipped)/2] ^= 1
	for name, data := range map[string][]byte{
		"whole": whole, "flipped": flipped, "cut": whole[:len(whole)-100], "empty": nil,
		"no keys": snapshotWith(t, "other"),
	} {
		path := filepath.Join(t.TempDir(), "snapshot.db")
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		if err := snapshot.Verify(path); (err == nil) != (name == "whole") {
			t.Errorf("%s: %v", name, err)
		}
	}
}
