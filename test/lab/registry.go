//go:build linux

package lab

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// ServeRegistry serves images as registry.k8s.io does, but over plain HTTP. A version is a Kubernetes release, such as
// "1.34.3", or an etcd release that an upgrade passes through, such as "3.5.32". The repository is a host and port.
func (c *Cluster) ServeRegistry(ctx context.Context, versions ...string) (repository string, stop func(), err error) {
	images := registry{}
	for _, version := range versions {
		archives, err := c.archivesAt(ctx, version)
		if err != nil {
			return "", nil, err
		}
		for _, archive := range archives {
			if err := images.add(archive); err != nil {
				return "", nil, fmt.Errorf("%s: %w", archive, err)
			}
		}
	}
	url, stop, err := c.Serve(ctx, images)
	return strings.TrimPrefix(url, "http://"), stop, err
}

func (c *Cluster) archivesAt(ctx context.Context, version string) ([]string, error) {
	if etcdVersionPattern.MatchString(version) {
		archive, err := etcdArchive(ctx, version, c.log)
		return []string{archive}, err
	}
	r, err := prepare(ctx, version, c.log)
	if err != nil {
		return nil, err
	}
	return c.archivesOf(ctx, r)
}

// UseRegistry makes the node pull registry.k8s.io's images from what ServeRegistry returned, and from nowhere else.
// It restarts containerd, which leaves the containers running.
func (n *Node) UseRegistry(ctx context.Context, repository string) error {
	const hostsDir = "/etc/containerd/certs.d"
	// containerd 1.6 ignores a file that names only the server.
	hosts := fmt.Appendf(nil, "server = %[1]q\n\n[host.%[1]q]\n", "http://"+repository)
	if err := n.WriteFile(ctx, hostsDir+"/registry.k8s.io/hosts.toml", hosts, 0o644); err != nil {
		return err
	}
	const restart = `grep -qF "$1" /etc/containerd/config.toml ||
  printf '\n[plugins."io.containerd.grpc.v1.cri".registry]\n  config_path = "%s"\n' "$1" >>/etc/containerd/config.toml
systemctl restart containerd`
	if _, err := n.Run(ctx, "sh", "-ec", restart, "sh", hostsDir); err != nil {
		return err
	}
	return eventually(ctx, readyTimeout, n.Name+"'s CRI service", n.askCRIVersion)
}

// registry serves pulls, by the path of the request. Layers come straight from the archives, so nothing is copied
// or compressed.
type registry map[string]http.HandlerFunc

func (r registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	switch serve := r[request.URL.Path]; {
	case request.Method != http.MethodGet && request.Method != http.MethodHead:
		http.Error(w, "the lab's registry is read-only", http.StatusMethodNotAllowed)
	case serve != nil:
		serve(w, request)
	case request.URL.Path != "/v2/":
		http.NotFound(w, request)
	}
}

// add takes an archive from Image.WriteArchive. Its layers are not compressed, so their diff IDs are their digests.
func (r registry) add(archive string) error {
	members, err := membersOf(archive)
	if err != nil {
		return err
	}
	open := func() (io.ReadCloser, error) { return os.Open(archive) }
	image, err := tarball.Image(open, nil)
	if err != nil {
		return err
	}
	listing, err := tarball.LoadManifest(open)
	if err != nil {
		return err
	}
	tag, err := name.NewTag(listing[0].RepoTags[0])
	if err != nil {
		return err
	}
	config, err := image.ConfigFile()
	if err != nil {
		return err
	}
	id, err := image.ConfigName()
	if err != nil {
		return err
	}
	root := "/v2/" + tag.RepositoryStr()
	addBlob := func(mediaType types.MediaType, digest v1.Hash, blob member) v1.Descriptor {
		r[root+"/blobs/"+digest.String()] = blob.serve
		return v1.Descriptor{MediaType: mediaType, Digest: digest, Size: blob.size}
	}
	manifest := v1.Manifest{
		SchemaVersion: 2, MediaType: types.DockerManifestSchema2,
		Config: addBlob(types.DockerConfigJSON, id, members[listing[0].Config]),
	}
	for i, layer := range listing[0].Layers {
		manifest.Layers = append(manifest.Layers,
			addBlob(types.DockerUncompressedLayer, config.RootFS.DiffIDs[i], members[layer]))
	}
	return r.addManifest(root+"/manifests/", tag.TagStr(), manifest)
}

func (r registry) addManifest(dir, tag string, manifest v1.Manifest) error {
	content, err := json.Marshal(manifest)
	if err != nil {
		return err
	}
	digest, _, err := v1.SHA256(bytes.NewReader(content))
	if err != nil {
		return err
	}
	serve := func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("Content-Type", string(manifest.MediaType))
		w.Header().Set("Docker-Content-Digest", digest.String())
		http.ServeContent(w, request, "", time.Time{}, bytes.NewReader(content))
	}
	r[dir+tag], r[dir+digest.String()] = serve, serve
	return nil
}

// member is where a file lies in a tar archive.
type member struct {
	archive      string
	offset, size int64
}

func membersOf(archive string) (map[string]member, error) {
	file, err := os.Open(archive)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	members := map[string]member{}
	for reader := tar.NewReader(file); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return members, nil
		}
		if err != nil {
			return nil, err
		}
		offset, err := file.Seek(0, io.SeekCurrent)
		if err != nil {
			return nil, err
		}
		members[header.Name] = member{archive, offset, header.Size}
	}
}

func (m member) serve(w http.ResponseWriter, request *http.Request) {
	file, err := os.Open(m.archive)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	defer file.Close()
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(w, request, "", time.Time{}, io.NewSectionReader(file, m.offset, m.size))
}
