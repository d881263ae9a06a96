package main

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func standIn(_ context.Context, arch, version string) ([]byte, error) {
	return []byte(arch + " " + version), nil
}

func TestPushedImageIsTheArchivedOne(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	o := options{
		image: server.Listener.Addr().String() + "/team/webhook:v1", architectures: "amd64,arm64",
		output: filepath.Join(t.TempDir(), "dist", "image.tar"), push: true,
	}
	if err := o.run(t.Context(), standIn); err != nil {
		t.Fatal(err)
	}

	tag := must(parseTag(o.image))
	index := must(remote.Index(tag))
	if err := validate.Index(index); err != nil {
		t.Fatal(err)
	}
	for _, arch := range []string{"amd64", "arm64"} {
		image := must(remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch})))
		config := must(image.ConfigFile()).Config
		content := must(io.ReadAll(find(t, mutate.Extract(image), config.Entrypoint[0][1:])))
		if string(content) != arch+" v1" || config.User != "65532:65532" {
			t.Errorf("%s: runs %q as %q", arch, content, config.User)
		}
	}

	archive := must(os.Open(o.output))
	defer archive.Close()
	top := must(v1.ParseIndexManifest(find(t, archive, "index.json"))).Manifests
	if len(top) != 1 || top[0].Digest != must(index.Digest()) || top[0].Annotations[nameAnnotation] != o.image {
		t.Errorf("the archive holds %+v", top)
	}
}

func find(t *testing.T, file io.Reader, name string) io.Reader {
	t.Helper()
	archive := tar.NewReader(file)
	for {
		header, err := archive.Next()
		if err != nil {
			t.Fatalf("looking for %s: %v", name, err)
		}
		if header.Name == name {
			return archive
		}
	}
}

func TestParseTag(t *testing.T) {
	for image, registry := range map[string]string{
		"localhost/cpjoin-webhook:dev":       "localhost",
		"registry.example.com:5000/a/b:v1.2": "registry.example.com:5000",
		"registry.example.com/my.team/b:v1":  "registry.example.com",
		"cpjoin-webhook:dev":                 "",
		"team/cpjoin-webhook:dev":            "",
		"registry.example.com/webhook":       "",
		"registry.example.com/webhook:a b":   "",
	} {
		tag, err := parseTag(image)
		if (err != nil) != (registry == "") || (err == nil && (tag.RegistryStr() != registry || tag.Name() != image)) {
			t.Errorf("%q gave %q, %v", image, tag.Name(), err)
		}
	}
}

func TestFailedBuildNamesTheArchitecture(t *testing.T) {
	o := options{image: "localhost/webhook:dev", architectures: "z80", output: filepath.Join(t.TempDir(), "image.tar")}
	err := o.run(t.Context(), func(context.Context, string, string) ([]byte, error) {
		return nil, errors.New("unsupported")
	})
	if _, statErr := os.Stat(o.output); err == nil || !strings.Contains(err.Error(), "linux/z80") || statErr == nil {
		t.Errorf("got %v, and for the archive %v", err, statErr)
	}
}
