// Package pack writes archives whose bytes depend only on the files' names, modes and content.
package pack

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"path"
	"time"
)

// The earliest time that a zip file can hold.
var epoch = time.Date(1980, time.January, 1, 0, 0, 0, 0, time.UTC)

// File is a regular file in an archive.
type File struct {
	Name string
	Mode fs.FileMode
	Data []byte
}

// Tree reads every file of a directory, in order of name, and puts them under prefix.
func Tree(dir fs.FS, prefix string) ([]File, error) {
	var files []File
	err := fs.WalkDir(dir, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(dir, name)
		files = append(files, File{Name: path.Join(prefix, name), Mode: 0o644, Data: data})
		return err
	})
	return files, err
}

// Tar writes a tar archive.
func Tar(out io.Writer, files []File) error {
	archive := tar.NewWriter(out)
	for _, file := range files {
		if err := archive.WriteHeader(
			&tar.Header{
				Name: file.Name, Mode: int64(file.Mode), Size: int64(len(file.Data)), ModTime: epoch,
			}); err != nil {
			return err
		}
		if _, err := archive.Write(file.Data); err != nil {
			return err
		}
	}
	return archive.Close()
}

// TarGzip returns a compressed tar archive.
func TarGzip(files []File) ([]byte, error) {
	var out bytes.Buffer
	compressor := gzip.NewWriter(&out)
	err := errors.Join(Tar(compressor, files), compressor.Close())
	return out.Bytes(), err
}

// Zip returns a zip archive.
func Zip(files []File) ([]byte, error) {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, file := range files {
		header := &zip.FileHeader{Name: file.Name, Method: zip.Deflate, Modified: epoch}
		header.SetMode(file.Mode)
		entry, err := archive.CreateHeader(header)
		if err != nil {
			return nil, err
		}
		if _, err := entry.Write(file.Data); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return out.Bytes(), err
}
