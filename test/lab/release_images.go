//go:build linux

package lab

import (
	"bytes"
	"context"
	"path"
	"path/filepath"
	"regexp"
)

var libraryPath = regexp.MustCompile(`/\S+`)

// writeImages stands in for registry.k8s.io: it packs the release's programs under the names that kubeadm asks for.
func (r *release) writeImages(ctx context.Context) error {
	pause := filepath.Join(r.dir, "pause")
	if err := compilePause(ctx, pause); err != nil {
		return err
	}
	libraries, err := sharedLibraries(ctx, r.rootfs)
	if err != nil {
		return err
	}
	for component, reference := range r.images {
		image, program, target := Image{Tag: reference}, "", "/usr/local/bin/"+component
		switch component {
		case "pause":
			program, target, image.User = pause, "/pause", "65535:65535"
		case "etcd":
			program = r.etcd
		default:
			program, image.libraries = filepath.Join(r.binaries, component), libraries
		}
		image.Entrypoint, image.Programs = []string{target}, map[string]string{target: program}
		if err := image.WriteArchive(filepath.Join(r.archives(), component+".tar")); err != nil {
			return err
		}
	}
	return nil
}

func compilePause(ctx context.Context, program string) error {
	source, err := files.ReadFile("files/pause.c")
	if err != nil {
		return err
	}
	gcc := command(ctx, "gcc", "-static", "-O2", "-x", "c", "-o", program, "-")
	gcc.Stdin = bytes.NewReader(source)
	_, err = output(gcc)
	return err
}

// sharedLibraries returns a tar archive of nft, which kube-proxy runs, and of glibc, which conda-forge's builds link.
func sharedLibraries(ctx context.Context, rootfs string) ([]byte, error) {
	const nft = "/usr/sbin/nft"
	// Without this file nft lists "tcp" as 6.
	// kube-proxy then takes every Service's entry for a leftover, and deletes it at its next full sync.
	const protocols = "/etc/protocols"
	linked, err := output(command(ctx, "chroot", rootfs, "/usr/bin/ldd", nft))
	if err != nil {
		return nil, err
	}
	tar := []string{"chroot", rootfs, "/usr/bin/tar", "--create", "--dereference", "--hard-dereference", nft, protocols}
	for _, library := range libraryPath.FindAllString(linked, -1) {
		tar = append(tar, library)
		if dir, file := path.Split(library); file == "libc.so.6" {
			tar = append(tar, dir+"libpthread.so.0", dir+"libresolv.so.2", dir+"libdl.so.2")
		}
	}
	archive, err := output(command(ctx, tar...))
	return []byte(archive), err
}
