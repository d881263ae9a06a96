//go:build linux

package lab

import (
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"
)

// releaseFormat is part of the name of a release's cache entry. Raise it when what assemble writes changes.
const releaseFormat = "3"

// release is everything that nodes of one Kubernetes version are made from.
type release struct {
	binaries string            // the Kubernetes programs
	rootfs   string            // the base system
	etcd     string            // the etcd program that this kubeadm names
	images   map[string]string // references by component, such as "pause"
	coreDNS  string            // the reference of the one image that is not among them
	dir      string
}

// archives holds the images, as COMPONENT.tar.
func (r *release) archives() string { return filepath.Join(r.dir, "images") }

// packages is the overlay layer that puts kubeadm, kubelet and kubectl in /usr/bin.
func (r *release) packages() string { return filepath.Join(r.dir, "packages") }

// containerdRoot is a /var/lib/containerd with the images imported and unpacked.
func (r *release) containerdRoot() string { return filepath.Join(r.dir, "containerd") }

// Build installs, fetches and builds whatever a lab of that version needs, so that Up only has to boot it.
func Build(ctx context.Context, version string, log io.Writer) error {
	_, err := prepare(ctx, version, newLogger(log))
	return err
}

func prepare(ctx context.Context, version string, log *logger) (*release, error) {
	if err := Available(); err != nil {
		return nil, err
	}
	if err := checkVersion(version); err != nil {
		return nil, err
	}
	r := &release{}
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		if err := installHostPackages(groupCtx, log); err != nil {
			return err
		}
		r.rootfs, err = baseRootfs(groupCtx, log)
		return err
	})
	group.Go(func() (err error) {
		r.binaries, err = binaries(groupCtx, version, log)
		if err != nil {
			return err
		}
		r.images, err = listImages(groupCtx, r.binaries, version)
		if err != nil {
			return err
		}
		r.coreDNS = r.images["coredns"]
		delete(r.images, "coredns") // built only for the clusters that ask for it
		_, tag, _ := strings.Cut(r.images["etcd"], ":")
		etcdVersion, _, _ := strings.Cut(tag, "-")
		r.etcd, err = etcdBinary(groupCtx, etcdVersion, log)
		return err
	})
	err := group.Wait()
	if err != nil {
		return nil, err
	}
	name := "release-" + version + "-" + fingerprint(releaseFormat, filepath.Base(r.rootfs))
	r.dir, err = cached(ctx, name, func(dir string) error {
		log.printf("making the images of %s", version)
		r.dir = dir
		return r.assemble(ctx)
	})
	return r, err
}

func listImages(ctx context.Context, binaries, version string) (map[string]string, error) {
	listing, err := output(command(ctx, filepath.Join(binaries, "kubeadm"), "config", "images", "list",
		"--kubernetes-version", "v"+version))
	if err != nil {
		return nil, err
	}
	images := map[string]string{}
	for reference := range strings.FieldsSeq(listing) {
		component, _, _ := strings.Cut(path.Base(reference), ":")
		images[component] = reference
	}
	if images["etcd"] == "" || images["pause"] == "" {
		return nil, fmt.Errorf("kubeadm %s names no etcd or no pause image in %q", version, listing)
	}
	return images, nil
}

func (r *release) assemble(ctx context.Context) error {
	bin := filepath.Join(r.packages(), "usr/bin")
	for _, dir := range []string{bin, r.archives(), r.containerdRoot()} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	for _, program := range []string{"kubeadm", "kubelet", "kubectl"} {
		if err := os.Link(filepath.Join(r.binaries, program), filepath.Join(bin, program)); err != nil {
			return err
		}
	}
	if err := r.writeImages(ctx); err != nil {
		return err
	}
	return importImages(ctx, r.rootfs, r.archives(), r.containerdRoot())
}

// importImages imports every archive in a directory into a containerd root that is not in use.
func importImages(ctx context.Context, rootfs, archives, root string) error {
	script, err := files.ReadFile("files/import-images.sh")
	if err != nil {
		return err
	}
	_, err = outputAs("importing the images",
		command(ctx, "unshare", "--mount", "--net", "--pid", "--fork", "--kill-child",
			"sh", "-c", string(script), "import-images", rootfs, archives, root))
	return err
}
