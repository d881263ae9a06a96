package upgrade

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

const (
	checksumsPath   = staticpod.StateDir + "/written"
	checksumsFormat = 1
)

// checksums holds the SHA-256 of the files that an upgrade wrote. A file that still matches has no hand
// edits, however the configuration has changed since.
type checksums struct {
	Format int               `json:"format"`
	Files  map[string]string `json:"files"`
}

func readChecksums(files host.Files) (checksums, error) {
	var written checksums
	if !files.Has(checksumsPath) {
		return written, nil
	}
	if err := json.Unmarshal(files[checksumsPath].Data, &written); err != nil {
		return checksums{}, fmt.Errorf("%s is damaged, and may be deleted: %w", checksumsPath, err)
	}
	if written.Format != checksumsFormat {
		return checksums{}, fmt.Errorf("%s has format %d, which only a newer cpjoin can read",
			checksumsPath, written.Format)
	}
	return written, nil
}

func checksumsFile(files host.Files, paths []string) (host.File, error) {
	written := checksums{Format: checksumsFormat, Files: map[string]string{}}
	for _, path := range paths {
		written.Files[path] = checksum(files[path])
	}
	return written.file()
}

// with returns the file of checksums once one more file has been written.
func (r checksums) with(file host.File) (host.File, error) {
	written := checksums{Format: checksumsFormat, Files: map[string]string{}}
	maps.Copy(written.Files, r.Files)
	written.Files[file.Path] = checksum(file)
	return written.file()
}

func (r checksums) file() (host.File, error) {
	text, err := json.MarshalIndent(r, "", "  ")
	return host.NewFile(checksumsPath, append(text, '\n'), 0o600), err
}

func (r checksums) matches(file host.File) bool { return r.Files[file.Path] == checksum(file) }

func checksum(file host.File) string { return fmt.Sprintf("%x", sha256.Sum256(file.Data)) }
