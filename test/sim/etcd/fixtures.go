package etcd

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/cpjoin/cpjoin/pkg/etcd"
)

// snapshotFile is the smallest that passes for a snapshot: a database with one key, and its SHA-256.
var snapshotFile = sync.OnceValues(func() ([]byte, error) {
	dir, err := os.MkdirTemp("", "simulated-etcd-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	database, err := bolt.Open(filepath.Join(dir, "db"), 0o600, &bolt.Options{NoSync: true, NoGrowSync: true})
	if err != nil {
		return nil, err
	}
	err = database.Update(func(tx *bolt.Tx) error {
		keys, err := tx.CreateBucket([]byte("key"))
		if err != nil {
			return err
		}
		return keys.Put([]byte("revision"), []byte("value"))
	})
	if err := errors.Join(err, database.Close()); err != nil {
		return nil, err
	}
	data, err := os.ReadFile(filepath.Join(dir, "db"))
	digest := sha256.Sum256(data)
	return append(data, digest[:]...), err
})

// Credentials makes one self-signed certificate that serves as the CA, as a client, and as a server on 127.0.0.1.
func Credentials() (etcd.Credentials, error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return etcd.Credentials{}, err
	}
	template := &x509.Certificate{
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().Add(24 * time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA:        true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	template.Subject.CommonName = "etcd"
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return etcd.Credentials{}, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(private)
	encoded := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	return etcd.Credentials{
		CA: encoded, Cert: encoded, Key: pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	}, err
}
