// Package snapshot reads etcd's database files, and keeps the records and keys that are saved beside a snapshot.
// It never writes to a database.
package snapshot

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

// ErrInUse means that an etcd has the database open.
var ErrInUse = bolterrors.ErrTimeout

var keyBucket = []byte("key")

// Contents is what a database says of itself. What it does not say is zero.
type Contents struct {
	Revision int64
	// Version is the etcd minor that its cluster ran, as in "3.5.0".
	Version string
	Members []Member
	// Applied is the index of the last entry of raft's log that it holds.
	Applied uint64
	// CAs and Written are unknown where ConfigMaps and Leases are encrypted. Written is the last renewal of a Lease,
	// of which a working cluster has one every two seconds.
	CAs     Fingerprints
	Written time.Time
}

// Member is an etcd member as the database lists it.
type Member struct {
	Name     string   `json:"name"`
	PeerURLs []string `json:"peerURLs"`
	Learner  bool     `json:"isLearner"`
}

// Verify checks the SHA-256 that etcd appends to a snapshot, and that the rest is a database with keys in it.
func Verify(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	digest := sha256.New()
	if _, err := io.CopyN(digest, file, info.Size()-sha256.Size); err != nil {
		return err
	}
	if trailer, err := io.ReadAll(file); err != nil || !bytes.Equal(trailer, digest.Sum(nil)) {
		return errors.Join(err, errors.New("its checksum does not match"))
	}
	return view(path, func(*bolt.Tx) error { return nil })
}

// Checksum returns the SHA-256 with which a snapshot ends, unverified. It is empty if that cannot be read.
func Checksum(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	if _, err := file.Seek(-sha256.Size, io.SeekEnd); err != nil {
		return ""
	}
	sum, _ := io.ReadAll(file)
	return fmt.Sprintf("%x", sum)
}

// Read reads only the pages that it needs, so it takes little memory whatever the size.
func Read(path string) (contents Contents, err error) {
	err = view(path, func(tx *bolt.Tx) error {
		contents = Contents{
			Revision: revision(tx), Version: string(get(tx, "cluster", "clusterVersion")),
			Applied: number(get(tx, "meta", "consistent_index")),
		}
		keys := tx.Bucket(keyBucket).Cursor()
		if root, found := find(keys.First, keys.Next, "/kube-root-ca.crt").(*corev1.ConfigMap); found {
			contents.CAs = FingerprintsOf([]byte(root.Data["ca.crt"]))
		}
		if lease, found := find(keys.Last, keys.Prev, "/leases/").(*coordinationv1.Lease); found &&
			lease.Spec.RenewTime != nil {
			contents.Written = lease.Spec.RenewTime.UTC().Truncate(time.Second)
		}
		if members := tx.Bucket([]byte("members")); members != nil {
			return members.ForEach(func(_, value []byte) error {
				contents.Members = append(contents.Members, Member{})
				return json.Unmarshal(value, &contents.Members[len(contents.Members)-1])
			})
		}
		return nil
	})
	return contents, err
}

// Walk visits every page of keys. It stands in for Verify on a member's own file, which has no checksum.
func Walk(path string) error {
	return view(path, func(tx *bolt.Tx) error {
		var previous []byte
		return tx.Bucket(keyBucket).ForEach(func(key, _ []byte) error {
			if bytes.Compare(key, previous) <= 0 {
				return errors.New("its keys are out of order")
			}
			previous = key
			return nil
		})
	})
}

// view turns bbolt's panics on a damaged page into an error.
func view(path string, read func(*bolt.Tx) error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a page cannot be read: %v", cause)
		}
	}()
	database, err := bolt.Open(path, 0o400, &bolt.Options{ReadOnly: true, Timeout: time.Nanosecond})
	if err != nil {
		return err
	}
	defer database.Close()
	return database.View(func(tx *bolt.Tx) error {
		if keys := tx.Bucket(keyBucket); keys != nil {
			if first, _ := keys.Cursor().First(); first != nil {
				return read(tx)
			}
		}
		return errors.New("it holds no keys")
	})
}

func get(tx *bolt.Tx, bucket, key string) []byte {
	if found := tx.Bucket([]byte(bucket)); found != nil {
		return found.Get([]byte(key))
	}
	return nil
}

func number(stored []byte) uint64 {
	if len(stored) < binary.Size(uint64(0)) {
		return 0
	}
	return binary.BigEndian.Uint64(stored)
}

// revision allows for a last change that was a deletion, and has been compacted away.
func revision(tx *bolt.Tx) int64 {
	last, _ := tx.Bucket(keyBucket).Cursor().Last()
	return int64(max(number(last), number(get(tx, "meta", "scheduledCompactRev"))))
}

// find decodes the first object, from one end of the history, whose key has that part. It is nil if that is encrypted.
func find(start, next func() (revision, value []byte), part string) runtime.Object {
	const longestKey = 256
	for revision, value := start(); revision != nil; revision, value = next() {
		var pair mvccpb.KeyValue
		if bytes.Contains(value[:min(len(value), longestKey)], []byte(part)) && proto.Unmarshal(value, &pair) == nil &&
			bytes.Contains(pair.Key, []byte(part)) && len(pair.Value) > 0 {
			object, _, _ := scheme.Codecs.UniversalDeserializer().Decode(pair.Value, nil, nil)
			return object
		}
	}
	return nil
}
