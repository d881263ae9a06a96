// Package snapshottest makes small snapshots for tests, laid out as etcd's are.
package snapshottest

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"os"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"
)

// Written is when the last Lease in each snapshot was renewed.
var Written = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// CA returns a new certificate, as PEM.
func CA(tb testing.TB) []byte {
	tb.Helper()
	certificate, _, err := certutil.GenerateSelfSignedCertKey("ca", nil, nil)
	if err != nil {
		tb.Fatal(err)
	}
	return certificate
}

// Write saves a snapshot at revision 12, of an etcd 3.5 with the members n1 and n2, and a cluster with that CA.
func Write(tb testing.TB, path string, ca []byte) {
	tb.Helper()
	database, err := bolt.Open(path, 0o600, &bolt.Options{NoSync: true})
	if err != nil {
		tb.Fatal(err)
	}
	put := func(bucket, key, value string) {
		err = errors.Join(err, database.Update(func(tx *bolt.Tx) error {
			made, _ := tx.CreateBucketIfNotExists([]byte(bucket))
			return made.Put([]byte(key), []byte(value))
		}))
	}
	store := func(revision uint64, key string, object map[string]any) {
		text, _ := yaml.Marshal(object)
		value, _ := yaml.YAMLToJSON(text)
		pair, _ := proto.Marshal(&mvccpb.KeyValue{Key: []byte("/registry/" + key), Value: value})
		put("key", string(binary.BigEndian.AppendUint64(nil, revision))+"_\x00\x00\x00\x00\x00\x00\x00\x00",
			string(pair))
	}
	store(5, "configmaps/default/kube-root-ca.crt",
		map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "data": map[string]string{"ca.crt": string(ca)}})
	store(12, "leases/kube-node-lease/n1", map[string]any{
		"apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
		"spec": map[string]string{"renewTime": Written.Format("2006-01-02T15:04:05.000000Z")},
	})
	put("meta", "consistent_index", string(binary.BigEndian.AppendUint64(nil, 40)))
	put("cluster", "clusterVersion", "3.5.0")
	put("members", "a1", `{"id":161,"name":"n1","peerURLs":["https://192.0.2.1:2380"]}`)
	put("members", "a2", `{"id":162,"name":"n2","peerURLs":["https://192.0.2.2:2380"]}`)
	err = errors.Join(err, database.Close())
	data, unread := os.ReadFile(path)
	sum := sha256.Sum256(data)
	if err := errors.Join(err, unread, os.WriteFile(path, append(data, sum[:]...), 0o600)); err != nil {
		tb.Fatal(err)
	}
}
