//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
)

// DefaultVersion is the Kubernetes version of a lab whose Options name none.
const DefaultVersion = "1.33.4"

// newestCondaMinor is the last Kubernetes minor version that conda-forge is known to have.
const newestCondaMinor = 34

var (
	versionPattern = regexp.MustCompile(`^1\.(\d{2})\.\d+$`)

	kubernetesPrograms = []string{
		"kubeadm", "kubelet", "kubectl", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy",
	}
)

// source is a place to get Kubernetes from. Its values are those of CPJOIN_LAB_SOURCE.
type source string

const (
	sourceConda   source = "conda"
	sourceRelease source = "release"
	sourceBuild   source = "build"
)

// Binaries returns a directory that holds kubeadm, kubelet, kubectl and the control plane's programs at that
// version, fetching or building them the first time. It needs no cluster.
func Binaries(ctx context.Context, version string) (string, error) {
	return binaries(ctx, version, nil)
}

func binaries(ctx context.Context, version string, log *logger) (string, error) {
	if err := checkVersion(version); err != nil {
		return "", err
	}
	sources, err := chooseSources(version, os.Getenv("CPJOIN_LAB_SOURCE"), onPath("micromamba"))
	if err != nil {
		return "", err
	}
	return cached(ctx, "kubernetes-"+version, func(dir string) error {
		var failures error
		for _, from := range sources {
			log.printf("getting Kubernetes %s (source: %s)", version, from)
			err := from.fetch(ctx, version, dir)
			if err == nil {
				return nil
			}
			failures = errors.Join(failures, fmt.Errorf("source %s: %w", from, err))
			if ctx.Err() != nil || errors.Is(err, errChecksum) {
				break
			}
			log.printf("source %s failed: %v", from, err)
		}
		return failures
	})
}

// chooseSources lists the sources to try, in order.
func chooseSources(version, forced string, haveMicromamba bool) ([]source, error) {
	switch from := source(forced); {
	case from == sourceConda || from == sourceRelease || from == sourceBuild:
		return []source{from}, nil
	case from != "":
		return nil, fmt.Errorf("CPJOIN_LAB_SOURCE is %q; set it to conda, release or build, or unset it", forced)
	case !haveMicromamba:
		return []source{sourceRelease, sourceBuild}, nil
	case minor(version) > newestCondaMinor:
		return []source{sourceBuild}, nil
	default:
		return []source{sourceConda, sourceBuild}, nil
	}
}

func (s source) fetch(ctx context.Context, version, dir string) error {
	switch s {
	case sourceConda:
		return installFromConda(ctx, version, dir)
	case sourceRelease:
		return downloadRelease(ctx, releaseSite, version, dir)
	default:
		return buildKubernetes(ctx, version, dir)
	}
}

func installFromConda(ctx context.Context, version, dir string) error {
	prefix := filepath.Join(dir, "conda")
	defer os.RemoveAll(prefix)
	err := run(ctx, "micromamba", "create", "--quiet", "--yes", "--prefix", prefix, "--channel", "conda-forge",
		"kubernetes-server=="+version, "kubernetes-client=="+version)
	if err != nil {
		return err
	}
	for _, program := range kubernetesPrograms {
		if err := os.Rename(filepath.Join(prefix, "bin", program), filepath.Join(dir, program)); err != nil {
			return err
		}
	}
	return nil
}

func checkVersion(version string) error {
	if minor(version) < 30 {
		return fmt.Errorf("version %q: name a Kubernetes release from 1.30 on in full, as in %s",
			version, DefaultVersion)
	}
	return nil
}

// minor returns 33 for 1.33.4, and 0 for what is not a version.
func minor(version string) int {
	match := versionPattern.FindStringSubmatch(version)
	if match == nil {
		return 0
	}
	number, _ := strconv.Atoi(match[1]) // the pattern admits only digits
	return number
}
