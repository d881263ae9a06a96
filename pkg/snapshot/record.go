package snapshot

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"
	certutil "k8s.io/client-go/util/cert"
)

// The files beside a snapshot have its name, and one of these.
const (
	recordSuffix = ".json"
	PKISuffix    = ".pki.tar"
)

const recordFormat = 1

// Fingerprints tell a cluster by the public keys of its CAs, as kubeadm's --discovery-token-ca-cert-hash does.
// Unlike an address or etcd's cluster ID, they outlast a restore and a new endpoint.
type Fingerprints []string

// FingerprintsOf reads a PEM bundle. One that cannot be read has none.
func FingerprintsOf(bundle []byte) (prints Fingerprints) {
	certificates, _ := certutil.ParseCertsPEM(bundle)
	for _, certificate := range certificates {
		prints = append(prints, fmt.Sprintf("sha256:%x", sha256.Sum256(certificate.RawSubjectPublicKeyInfo)))
	}
	return prints
}

// Meet reports a CA that both have.
func (f Fingerprints) Meet(other Fingerprints) bool {
	return slices.ContainsFunc(f, func(fingerprint string) bool { return slices.Contains(other, fingerprint) })
}

// String is short, for people.
func (f Fingerprints) String() string {
	if len(f) == 0 {
		return "unknown"
	}
	return fmt.Sprintf("%.12s", strings.TrimPrefix(f[0], "sha256:"))
}

// Cluster is where a snapshot comes from.
type Cluster struct {
	// Server is the URL by which its API was reached.
	Server string       `json:"server,omitempty"`
	CAs    Fingerprints `json:"caCertHashes,omitempty"`
}

// Record describes a snapshot. It is a stored format.
type Record struct {
	Format      int       `json:"format,omitempty"`
	Cluster     Cluster   `json:"cluster"`
	Time        time.Time `json:"time"`
	Revision    int64     `json:"revision"`
	EtcdVersion string    `json:"etcdVersion"`
	Bytes       int64     `json:"bytes"`
	// Checksum ties the record to its snapshot.
	Checksum string `json:"checksum"`
	// Rotates marks a snapshot that was taken with --keep, and so may be deleted by it.
	Rotates bool `json:"rotates,omitempty"`
}

// Save completes the record from the snapshot, and writes it beside that.
func (r Record) Save(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	r.Format, r.Bytes, r.Checksum = recordFormat, info.Size(), Checksum(path)
	if err := view(path, func(tx *bolt.Tx) error { r.Revision = revision(tx); return nil }); err != nil {
		return err
	}
	text, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path+recordSuffix, append(text, '\n'), 0o600)
}

// Describe returns a snapshot's record. For one that has none, it is what the database tells, with no Format.
func Describe(path string) (Record, error) {
	info, err := os.Stat(path)
	if err != nil {
		return Record{}, err
	}
	if record, found := recordOf(path); found {
		return record, nil
	}
	contents, err := Read(path)
	return Record{
		Cluster: Cluster{CAs: contents.CAs}, Revision: contents.Revision, Bytes: info.Size(),
		Checksum:    Checksum(path),
		Time:        cmp.Or(contents.Written, info.ModTime().UTC().Truncate(time.Second)),
		EtcdVersion: strings.TrimSuffix(contents.Version, ".0"),
	}, err
}

// recordOf passes over a record that is damaged, or is of another file that had the name.
func recordOf(path string) (Record, bool) {
	record, found := readRecord(path)
	return record, found && record.Checksum == Checksum(path)
}

func readRecord(path string) (record Record, found bool) {
	text, _ := os.ReadFile(path + recordSuffix)
	err := json.Unmarshal(text, &record)
	return record, err == nil && record.Format == recordFormat && record.Checksum != ""
}

// InTheWay returns a file that a new snapshot at that path would overwrite, other than the record of a deleted one.
func InTheWay(path string) string {
	names := []string{path, path + PKISuffix}
	if _, ours := readRecord(path); !ours {
		names = append(names, path+recordSuffix)
	}
	for _, name := range names {
		if _, err := os.Lstat(name); err == nil {
			return name
		}
	}
	return ""
}
