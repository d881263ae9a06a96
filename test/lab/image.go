//go:build linux

package lab

import (
	"archive/tar"
	"bytes"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Image describes a container image made of programs on this machine.
type Image struct {
	Tag        string
	Entrypoint []string
	User       string
	// Programs maps a path in the image to the file that goes there, with mode 0755.
	Programs map[string]string

	libraries []byte // a tar archive that goes under the programs
}

// WriteArchive writes the image in the form that Node.LoadImages takes.
func (i Image) WriteArchive(path string) error {
	tag, err := name.NewTag(i.Tag)
	if err != nil {
		return err
	}
	programs, err := tarPrograms(i.Programs)
	if err != nil {
		return err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: runtime.GOARCH,
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       v1.Config{Entrypoint: i.Entrypoint, User: i.User, Env: []string{"PATH=" + nodePath}},
	})
	if err != nil {
		return err
	}
	for _, layer := range [][]byte{i.libraries, programs} {
		if layer == nil {
			continue
		}
		// Left uncompressed: the archive never leaves this machine, and gzip would be most of the work.
		image, err = mutate.AppendLayers(image, static.NewLayer(layer, types.DockerUncompressedLayer))
		if err != nil {
			return err
		}
	}
	return tarball.WriteToFile(path, tag, image)
}

func tarPrograms(programs map[string]string) ([]byte, error) {
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	for _, target := range slices.Sorted(maps.Keys(programs)) {
		content, err := os.ReadFile(programs[target])
		if err != nil {
			return nil, err
		}
		header := &tar.Header{Name: strings.TrimPrefix(target, "/"), Mode: 0o755, Size: int64(len(content))}
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(content); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return layer.Bytes(), err
}
