package images

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// ListOffline lists a version's images without a cluster or a network. It asks the kubeadm in the directory binaries,
// if that is given.
// Otherwise it asks the one on PATH if that has the very version, and failing that uses cpjoin's table.
// The listing is valid unless a finding blocks.
func ListOffline(ctx context.Context, settings Settings, binaries string) (Listing, check.Findings, error) {
	version, err := FullVersion(settings.KubernetesVersion)
	if err != nil {
		return Listing{}, nil, err
	}
	settings.KubernetesVersion = version
	switch binary, err := localKubeadm(ctx, binaries, version); {
	case err == nil:
		images, err := askLocally(ctx, binary, settings)
		return Listing{version, images, Origin{Source: fromKubeadm, Version: version, Path: binary}}, nil, err
	case binaries != "":
		return Listing{}, nil, fmt.Errorf(
			"--binaries has no kubeadm %s that runs on this workstation (%w); "+
				"leave the flag out to use cpjoin's table of tags", version, err)
	}
	release, _ := kubeadm.ReleaseOf(version)
	tags, known := release.TagsOf(version)
	if !known {
		problem := "the tags of etcd, CoreDNS and pause differ between patch releases, and of this minor " +
			"cpjoin's table has only " + strings.Join(release.TaggedVersions(), ", ")
		return Listing{}, check.ImageTags.Block("", problem, "run this on Linux with kubeadm "+version+
			" on PATH or in --binaries, or without --config on a cluster"), nil
	}
	return Listing{version, settings.name(tags), Origin{Source: fromTable, Version: version}}, nil, nil
}

func localKubeadm(ctx context.Context, dir, version string) (string, error) {
	binary := "kubeadm"
	if dir != "" {
		dir, err := filepath.Abs(dir)
		if err != nil {
			return "", err
		}
		binary = filepath.Join(dir, version, "linux", runtime.GOARCH, "kubeadm")
		if _, err := os.Stat(binary); err != nil {
			binary = filepath.Join(dir, "kubeadm")
		}
	}
	binary, err := exec.LookPath(binary)
	if err != nil {
		return "", err
	}
	printed, err := runLocally(ctx, nil, binary, "version", "-o", "short")
	printed = strings.TrimSpace(printed)
	if err == nil && printed != version {
		err = fmt.Errorf("%s is %.40s", binary, printed)
	}
	return binary, err
}

func askLocally(ctx context.Context, binary string, settings Settings) (Images, error) {
	config, err := settings.forKubeadm()
	if err != nil {
		return Images{}, err
	}
	output, err := runLocally(ctx, config, listCommand(binary)...)
	if err != nil {
		return Images{}, err
	}
	images, err := parse(output)
	return settings.withoutUnused(images), err
}

func runLocally(ctx context.Context, input []byte, argv ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s failed: %w %s", argv[0], err, strings.TrimSpace(stderr.String()))
	}
	return string(output), nil
}
