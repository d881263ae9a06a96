package snapshot

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/rand"
)

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9.-]+`)

// NewName returns a file name for a snapshot of the cluster at that URL.
func NewName(server string, now time.Time) string {
	name := fmt.Sprintf("etcd-%s-%s", now.UTC().Format("20060102T150405Z"), rand.String(4))
	if parsed, err := url.Parse(server); err == nil && parsed.Hostname() != "" {
		name += "-" + unsafeInName.ReplaceAllString(parsed.Hostname(), "_")
	}
	return name + ".db"
}

// Entry is a snapshot in a directory.
type Entry struct {
	Path string `json:"path"`
	Record
	// PKI is the path of the keys that were saved with it, if any.
	PKI string `json:"pki,omitempty"`
	// Problem says why it cannot be read, if so.
	Problem string `json:"problem,omitempty"`
}

// List describes the files in a directory that end in ".db" or have a record, oldest first.
func List(dir string) ([]Entry, error) {
	files, err := os.ReadDir(dir)
	entries := []Entry{}
	for _, file := range files {
		path := filepath.Join(dir, file.Name())
		if _, recorded := readRecord(path); !file.IsDir() && (recorded || strings.HasSuffix(path, ".db")) {
			entries = append(entries, EntryOf(path))
		}
	}
	slices.SortStableFunc(entries, func(a, b Entry) int {
		return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Revision, b.Revision))
	})
	return entries, err
}

// EntryOf describes one snapshot.
func EntryOf(path string) Entry {
	record, err := Describe(path)
	entry := Entry{Path: path, Record: record}
	if err != nil {
		entry.Problem = err.Error()
	}
	if _, err := os.Stat(path + PKISuffix); err == nil {
		entry.PKI = path + PKISuffix
	}
	return entry
}

// Rotate deletes the oldest snapshots beside the newest, until keep are left. Only those of its cluster count, and of
// those only the ones that were taken to be rotated.
func Rotate(newest Entry, keep int) (deleted []string, err error) {
	entries, err := List(filepath.Dir(newest.Path))
	// Clusters may share a CA, and a tunnel gives many one address.
	older := slices.DeleteFunc(entries, func(other Entry) bool {
		return other.Path == newest.Path || !other.Rotates || other.Cluster.Server != newest.Cluster.Server ||
			!other.Cluster.CAs.Meet(newest.Cluster.CAs)
	})
	for _, entry := range older[:max(len(older)-(keep-1), 0)] {
		for _, suffix := range []string{PKISuffix, "", recordSuffix} {
			if err := os.Remove(entry.Path + suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return deleted, err
			}
		}
		deleted = append(deleted, entry.Path)
	}
	return deleted, err
}
