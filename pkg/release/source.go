// Package release finds Kubernetes releases, and downloads their kubeadm, kubelet and kubectl to nodes, verified,
// as plain binaries or as the node's own kind of package.
package release

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// ErrNoRelease means that the source has no release of a minor version.
var ErrNoRelease = errors.New("no release")

var (
	binaries       = []string{"kubeadm", "kubelet", "kubectl"}
	versionPattern = regexp.MustCompile(`^v1\.(0|[1-9]\d{0,3})\.(0|[1-9]\d{0,3})(-(alpha|beta|rc)\.(0|[1-9]\d{0,3}))?$`)
)

// Source is where binaries come from. With neither field set, that is dl.k8s.io.
type Source struct {
	// Dir is a directory on the workstation that holds the binaries, directly or under vX.Y.Z/linux/ARCH.
	Dir string
	// Mirror is the URL of a site laid out like dl.k8s.io. It may hold a user name and password.
	Mirror string
}

// Validate finds what is wrong with the source without using the network.
func (s Source) Validate() error {
	if s.Dir == "" {
		_, err := newSite(s.Mirror)
		return err
	}
	if s.Mirror != "" {
		return errors.New("--binaries and --mirror both say where the binaries come from: give only one")
	}
	if _, err := os.ReadDir(s.Dir); err != nil {
		return fmt.Errorf("--binaries must name a directory that holds kubeadm, kubelet and kubectl: %w", err)
	}
	return nil
}

// Latest returns the newest patch release of Kubernetes 1.minor that the source has, such as "v1.34.3".
func (s Source) Latest(ctx context.Context, minor uint) (string, error) {
	if s.Dir != "" {
		return latestIn(s.Dir, minor)
	}
	site, err := newSite(s.Mirror)
	if err != nil {
		return "", err
	}
	name := fmt.Sprintf("stable-1.%d.txt", minor)
	text, _, err := site.find(ctx, name)
	if errors.Is(err, errNotFound) {
		return "", fmt.Errorf("%w of 1.%d: %w", ErrNoRelease, minor, err)
	}
	if err != nil {
		return "", err
	}
	latest := strings.TrimSpace(text)
	if stableOf(latest, minor) == nil {
		return "", fmt.Errorf("%s at %s holds %.40q, which is no release of 1.%d: name the version in full",
			name, site, latest, minor)
	}
	return latest, nil
}

func latestIn(dir string, minor uint) (string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", fmt.Errorf("reading --binaries: %w", err)
	}
	var latest *version.Version
	for _, entry := range entries {
		if found := stableOf(entry.Name(), minor); found != nil && !entry.Type().IsRegular() &&
			(latest == nil || latest.LessThan(found)) {
			latest = found
		}
	}
	if latest == nil {
		return "", fmt.Errorf(
			"%w of 1.%d: %s has no folder v1.%d.PATCH; if it holds the binaries directly, name their version in full",
			ErrNoRelease, minor, dir, minor)
	}
	return "v" + latest.String(), nil
}

// stableOf returns nil unless the text is a final release of that minor.
func stableOf(text string, minor uint) *version.Version {
	parsed, err := version.ParseSemantic(text)
	if err != nil || !versionPattern.MatchString(text) || parsed.Minor() != minor || parsed.PreRelease() != "" {
		return nil
	}
	return parsed
}
