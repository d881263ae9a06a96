//go:build linux

package lab

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// registryOf serves an image of two layers under each tag, with the tag as the content of /program.
func registryOf(t *testing.T, tags ...string) (host string) {
	t.Helper()
	images := registry{}
	for _, tag := range tags {
		dir := t.TempDir()
		program, archive := filepath.Join(dir, "program"), filepath.Join(dir, "image.tar")
		if err := os.WriteFile(program, []byte(tag), 0o600); err != nil {
			t.Fatal(err)
		}
		libraries, err := tarPrograms(map[string]string{"/library": program})
		if err != nil {
			t.Fatal(err)
		}
		image := Image{
			Tag: "registry.k8s.io/" + tag, Programs: map[string]string{"/program": program}, libraries: libraries,
		}
		if err := errors.Join(image.WriteArchive(archive), images.add(archive)); err != nil {
			t.Fatal(err)
		}
	}
	server := httptest.NewServer(images)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// pullFiles resolves a tag and then pulls by digest, as containerd does. The client checks each digest and size.
func pullFiles(t *testing.T, image string) (map[string]string, error) {
	tag, err := name.NewTag(image, name.Insecure)
	if err != nil {
		return nil, err
	}
	resolved, err := remote.Head(tag, remote.WithContext(t.Context()))
	if err != nil {
		return nil, err
	}
	pulled, err := remote.Image(tag.Digest(resolved.Digest.String()), remote.WithContext(t.Context()))
	if err != nil {
		return nil, err
	}
	if _, err := pulled.ConfigFile(); err != nil {
		return nil, err
	}
	flattened, err := io.ReadAll(mutate.Extract(pulled))
	if err != nil {
		return nil, err
	}
	found := map[string]string{}
	for reader := tar.NewReader(bytes.NewReader(flattened)); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return found, nil
		}
		if err != nil {
			return nil, err
		}
		content, _ := io.ReadAll(reader) // the next header reports a short one
		found[header.Name] = string(content)
	}
}

func TestRegistryServesEachTag(t *testing.T) {
	tags := []string{"etcd:3.5.21-0", "etcd:3.6.5-0", "coredns/coredns:v1.12.1"}
	host := registryOf(t, tags...)
	for _, tag := range tags {
		got, err := pullFiles(t, host+"/"+tag)
		if want := map[string]string{"library": tag, "program": tag}; err != nil || !maps.Equal(got, want) {
			t.Errorf("%s holds %q, %v; want %q", tag, got, err, want)
		}
	}
}

func TestRegistryAnswers(t *testing.T) {
	host := registryOf(t, "pause:3.10")
	for request, want := range map[string]int{
		"HEAD /v2/pause/manifests/3.10?ns=registry.k8s.io": http.StatusOK,
		"HEAD /v2/pause/manifests/3.9":                     http.StatusNotFound,
		"HEAD /v2/etcd/manifests/3.10":                     http.StatusNotFound,
		"PUT /v2/pause/manifests/3.10":                     http.StatusMethodNotAllowed,
	} {
		method, path, _ := strings.Cut(request, " ")
		asked, err := http.NewRequestWithContext(t.Context(), method, "http://"+host+path, nil)
		if err != nil {
			t.Fatal(err)
		}
		response, err := http.DefaultClient.Do(asked)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		if response.StatusCode != want {
			t.Errorf("%s: got %s, want %d", request, response.Status, want)
		}
	}
}
