//go:build linux

package lab

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

var etcdVersionPattern = regexp.MustCompile(`^3\.\d+\.\d+$`)

// BuildEtcd builds what Options.EtcdImages needs for that version, ahead of time.
func BuildEtcd(ctx context.Context, version string, log io.Writer) error {
	_, err := etcdArchive(ctx, version, newLogger(log))
	return err
}

func etcdArchive(ctx context.Context, version string, log *logger) (string, error) {
	if !etcdVersionPattern.MatchString(version) {
		return "", fmt.Errorf("etcd version %q: name a release in full, as in 3.5.32", version)
	}
	program, err := etcdBinary(ctx, version, log)
	if err != nil {
		return "", err
	}
	return programArchive(ctx, "registry.k8s.io/etcd:"+version+"-0", "/usr/local/bin/etcd", program)
}

// programArchive returns an image that holds one static program, at target.
func programArchive(ctx context.Context, reference, target, program string) (string, error) {
	const name = "image.tar"
	dir, err := cached(ctx, "image-"+filepath.Base(target)+"-"+fingerprint(reference, program), func(dir string) error {
		image := Image{Tag: reference, Entrypoint: []string{target}, Programs: map[string]string{target: program}}
		return image.WriteArchive(filepath.Join(dir, name))
	})
	return filepath.Join(dir, name), err
}

// archivesOf returns the images of a release that this cluster runs.
func (c *Cluster) archivesOf(ctx context.Context, r *release) ([]string, error) {
	var archives []string
	for _, component := range slices.Sorted(maps.Keys(r.images)) {
		archives = append(archives, filepath.Join(r.archives(), component+".tar"))
	}
	if !c.record.Options.CoreDNS {
		return archives, nil
	}
	coreDNS, err := coreDNSArchive(ctx, r.coreDNS, c.log)
	return append(archives, coreDNS), err
}

// extraArchives returns the images that the options ask for, beyond those in the release's containerd root.
func (c *Cluster) extraArchives(ctx context.Context, r *release) ([]string, error) {
	var archives []string
	if c.record.Options.CoreDNS {
		archive, err := coreDNSArchive(ctx, r.coreDNS, c.log)
		if err != nil {
			return nil, err
		}
		archives = append(archives, archive)
	}
	for _, version := range c.record.Options.Images {
		other, err := prepare(ctx, version, c.log)
		if err != nil {
			return nil, err
		}
		more, err := c.archivesOf(ctx, other)
		if err != nil {
			return nil, err
		}
		archives = append(archives, more...)
	}
	for _, version := range c.record.Options.EtcdImages {
		archive, err := etcdArchive(ctx, version, c.log)
		if err != nil {
			return nil, err
		}
		archives = append(archives, archive)
	}
	return archives, nil
}

// containerdRoot returns what each node's /var/lib/containerd is cloned from, so that no node has to import anything.
func (c *Cluster) containerdRoot(ctx context.Context, r *release) (string, error) {
	extra, err := c.extraArchives(ctx, r)
	if err != nil || len(extra) == 0 {
		return r.containerdRoot(), err
	}
	dir, err := cached(ctx, "containerd-"+fingerprint(append([]string{r.dir}, extra...)...), func(dir string) error {
		c.log.printf("importing %d more images", len(extra))
		for i, archive := range extra {
			if err := os.Symlink(archive, filepath.Join(dir, fmt.Sprintf("%d.tar", i))); err != nil {
				return err
			}
		}
		root := filepath.Join(dir, "root")
		if err := cloneContainerdRoot(ctx, r.containerdRoot(), root); err != nil {
			return err
		}
		return importImages(ctx, r.rootfs, dir, root)
	})
	return filepath.Join(dir, "root"), err
}
