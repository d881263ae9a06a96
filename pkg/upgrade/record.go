package upgrade

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/host"
)

const (
	recordPath   = controlplane.StateDir + "/written"
	recordFormat = 1
)

// record holds the SHA-256 of the files that an upgrade wrote. A file that still matches has no hand
// edits, however the configuration has changed since.
type record struct {
	Format int               `json:"format"`
	Files  map[string]string `json:"files"`
}

func readRecord(files host.Files) (record, error) {
	var written record
	if !files.Has(recordPath) {
		return written, nil
	}
	if err := json.Unmarshal(files[recordPath].Data, &written); err != nil {
		return record{}, fmt.Errorf("%s is damaged, and may be deleted: %w", recordPath, err)
	}
	if written.Format != recordFormat {
		return record{}, fmt.Errorf("%s has format %d, which only a newer cpjoin can read", recordPath, written.Format)
	}
	return written, nil
}

func recordOf(files host.Files, paths []string) (host.File, error) {
	written := record{Format: recordFormat, Files: map[string]string{}}
	for _, path := range paths {
		written.Files[path] = checksum(files[path])
	}
	text, err := json.MarshalIndent(written, "", "  ")
	return host.NewFile(recordPath, append(text, '\n'), 0o600), err
}

func (r record) vouchesFor(file host.File) bool { return r.Files[file.Path] == checksum(file) }

func checksum(file host.File) string { return fmt.Sprintf("%x", sha256.Sum256(file.Data)) }
