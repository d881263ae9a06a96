package main

import (
	"errors"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"

	"github.com/cpjoin/cpjoin/hack/internal/pack"
)

// nameAnnotation is where containerd looks for an imported image's name.
const nameAnnotation = "io.containerd.image.name"

// writeArchive writes an OCI layout as one tar file. A failure leaves an earlier archive as it was.
func writeArchive(path, image string, index v1.ImageIndex) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(filepath.Dir(path), ".image-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	tree, err := layout.Write(filepath.Join(dir, "layout"), empty.Index)
	if err != nil {
		return err
	}
	if err := tree.AppendIndex(index, layout.WithAnnotations(map[string]string{
		nameAnnotation: image, "org.opencontainers.image.ref.name": image,
	})); err != nil {
		return err
	}

	files, err := pack.Tree(os.DirFS(string(tree)), "")
	if err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(dir, "image.tar"))
	if err != nil {
		return err
	}
	if err := errors.Join(pack.Tar(file, files), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
