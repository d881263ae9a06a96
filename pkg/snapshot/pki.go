package snapshot

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"path"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/host"
)

const (
	pkiFormat = 1
	pkiIndex  = "cpjoin.json"
)

// PKI is what a restore on a new machine needs besides the snapshot. It is a stored format: a tar archive of the files,
// with the other fields in cpjoin.json.
type PKI struct {
	Format int `json:"format"`
	// Node and Endpoint are those of the control-plane node that the files come from.
	Node     string         `json:"node"`
	Endpoint netip.AddrPort `json:"endpoint"`

	ClusterConfiguration string `json:"clusterConfiguration"`
	KubeletConfiguration string `json:"kubeletConfiguration"`

	Files host.Files `json:"-"`
}

// Save writes a new file that only the user can read.
func (p PKI) Save(name string) error {
	p.Format = pkiFormat
	index, err := json.MarshalIndent(p, "", "  ")
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, file := range append([]host.File{host.NewFile(pkiIndex, index, 0o600)}, p.Files.Below("/")...) {
		header := &tar.Header{
			Name: strings.TrimPrefix(file.Path, "/"), Mode: int64(file.Mode), Uid: file.UID, Gid: file.GID,
			Size: int64(len(file.Data)), Typeflag: tar.TypeReg,
		}
		if file.Kind == host.Directory {
			header.Typeflag = tar.TypeDir
		}
		err = errors.Join(err, writer.WriteHeader(header))
		_, unwritten := writer.Write(file.Data)
		err = errors.Join(err, unwritten)
	}
	if err := errors.Join(err, writer.Close()); err != nil {
		return err
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = archive.WriteTo(file)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(name))
	}
	return nil
}

// ReadPKI reads what Save has written.
func ReadPKI(name string) (PKI, error) {
	archive, err := os.ReadFile(name)
	if err != nil {
		return PKI{}, err
	}
	// Without its end mark, an archive that was cut between two files would read as whole.
	if !bytes.HasSuffix(archive, make([]byte, 1024)) {
		return PKI{}, errors.New("it is cut short, or is no tar archive")
	}
	pki := PKI{Files: host.Files{}}
	for reader := tar.NewReader(bytes.NewReader(archive)); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return PKI{}, err
		}
		data, err := io.ReadAll(reader)
		if err != nil {
			return PKI{}, err
		}
		file := host.NewFile(path.Join("/", header.Name), data, fs.FileMode(header.Mode))
		file.UID, file.GID = header.Uid, header.Gid
		if header.Typeflag == tar.TypeDir {
			file.Kind = host.Directory
		}
		pki.Files[file.Path] = file
	}
	if err := json.Unmarshal(pki.Files["/"+pkiIndex].Data, &pki); err != nil {
		return PKI{}, errors.New("it was not written by `etcd snapshot --with-pki`")
	}
	if pki.Format != pkiFormat {
		return PKI{}, fmt.Errorf("it has format %d, which needs a newer cpjoin", pki.Format)
	}
	delete(pki.Files, "/"+pkiIndex)
	return pki, nil
}
