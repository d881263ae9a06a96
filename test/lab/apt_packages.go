//go:build linux

package lab

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// PackageRevision follows the release in the version of the lab's packages, as in 1.34.3-1.1.
const PackageRevision = "-1.1"

// restartOnUpgrade is what Debian's helpers put in a service's package, and what an upgrade has to keep from happening.
const restartOnUpgrade = `#!/bin/sh
set -e
[ "$1" = configure ] && [ -n "$2" ] || exit 0
systemctl daemon-reload
deb-systemd-invoke restart kubelet.service
`

// debianPackage is one package of one release.
type debianPackage struct {
	name, depends string
	// files maps paths in the package to their text. Those under DEBIAN/ are dpkg's.
	files map[string]string
}

func debianPackages(release string) ([]debianPackage, error) {
	const unit, dropIn = "usr/lib/systemd/system/kubelet.service",
		"usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf"
	unitText, err := files.ReadFile("files/node/" + unit)
	if err != nil {
		return nil, err
	}
	dropInText, err := files.ReadFile("files/node/" + dropIn)
	return []debianPackage{
		{name: "kubeadm", files: map[string]string{dropIn: string(dropInText)}},
		{name: "kubectl"},
		{name: "kubelet", depends: fmt.Sprintf("kubernetes-cni (>= 1.%d.0)", minor(release)), files: map[string]string{
			unit:                  string(unitText),
			"etc/default/kubelet": "# From kubelet " + release + "\nKUBELET_EXTRA_ARGS=\n",
			"DEBIAN/conffiles":    "/etc/default/kubelet\n",
			"DEBIAN/postinst":     restartOnUpgrade,
		}},
		// Empty, and only there to be a dependency that has to move with the kubelet.
		{name: "kubernetes-cni"},
	}, err
}

// aptPackages returns a directory with a release's packages under ARCH/, and their index in Packages.
func aptPackages(ctx context.Context, release string) (string, error) {
	programs, err := Binaries(ctx, release)
	if err != nil {
		return "", err
	}
	packages, err := debianPackages(release)
	if err != nil {
		return "", err
	}
	return cached(ctx, "apt-"+release+"-"+fingerprint(fmt.Sprint(packages)), func(dir string) error {
		var index strings.Builder
		for _, p := range packages {
			entry, err := p.build(ctx, release, programs, dir)
			if err != nil {
				return err
			}
			index.WriteString(entry)
		}
		return writeFile(filepath.Join(dir, "Packages"), []byte(index.String()), 0o644)
	})
}

// build writes the package below dir, and returns its entry in the index.
func (p debianPackage) build(ctx context.Context, release, programs, dir string) (string, error) {
	tree := filepath.Join(dir, p.name)
	defer os.RemoveAll(tree)
	control := fmt.Sprintf(
		"Package: %s\nVersion: %s\nArchitecture: %s\nMaintainer: cpjoin lab\nDescription: %[1]s for the lab\n",
		p.name, release+PackageRevision, runtime.GOARCH)
	if p.depends != "" {
		control += "Depends: " + p.depends + "\n"
	}
	if err := p.layOut(ctx, tree, control, filepath.Join(programs, p.name)); err != nil {
		return "", err
	}
	name := fmt.Sprintf("%s/%s_%s_%[1]s.deb", runtime.GOARCH, p.name, release+PackageRevision)
	archive := filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(archive), 0o755); err != nil {
		return "", err
	}
	if err := run(ctx, "dpkg-deb", "--build", "--root-owner-group", "--nocheck", "-Znone", tree, archive); err != nil {
		return "", err
	}
	info, err := os.Stat(archive)
	if err != nil {
		return "", err
	}
	checksum, err := fileChecksum(archive)
	return fmt.Sprintf("%sFilename: %s\nSize: %d\nSHA256: %s\n\n", control, name, info.Size(), checksum), err
}

func (p debianPackage) layOut(ctx context.Context, tree, control, program string) error {
	if err := writeFile(filepath.Join(tree, "DEBIAN/control"), []byte(control), 0o644); err != nil {
		return err
	}
	for path, text := range p.files {
		mode := os.FileMode(0o644)
		if strings.HasPrefix(text, "#!") {
			mode = 0o755
		}
		if err := writeFile(filepath.Join(tree, path), []byte(text), mode); err != nil {
			return err
		}
	}
	if !exists(program) {
		return nil
	}
	return run(ctx, "install", "-D", "-m", "755", program, filepath.Join(tree, "usr/bin", p.name))
}

// releaseFile is the text that a flat repository signs.
func releaseFile(index, date string) string {
	return fmt.Sprintf("Origin: cpjoin lab\nDate: %s\nSHA256:\n %x %d Packages\n", date,
		sha256.Sum256([]byte(index)), len(index))
}
