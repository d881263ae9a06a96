package release

import (
	"cmp"
	"context"
	_ "embed"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/cpjoin/cpjoin/pkg/host"
)

//go:embed scripts/inspect.sh
var inspectScript string

// upstreamVersion finds 1.34.3 in a package's version, such as 1:1.34.3-1.1. A pre-release follows a tilde.
var upstreamVersion = regexp.MustCompile(`\d+\.\d+\.\d+(~(alpha|beta|rc)\.\d+)?`)

// Homes are the directories in which a node may hold staged programs, the usual one first. The others serve a node
// whose /var is mounted noexec. pkg/remove/wipe.sh names them too.
var Homes = []string{"/var/lib/cpjoin", "/opt/cpjoin-staged", "/usr/local/cpjoin-staged", "/usr/lib/cpjoin-staged"}

// Installation is how kubeadm, the kubelet and kubectl are installed on a node.
type Installation struct {
	// Binaries maps each that is installed to its real path. The kubelet is the one that systemd runs.
	// A kubectl that belongs to another product is left out.
	Binaries map[string]string
	// Manager is "apt" or "dnf" if that owns both kubeadm and the kubelet, and otherwise empty.
	Manager string
	// Packages maps the binaries that Manager owns to the names of their packages.
	Packages map[string]string
	// PackageVersion is the lowest version among Packages, such as "v1.34.3".
	PackageVersion string
	// ReadOnly lists the binaries whose directory cannot be written.
	ReadOnly []string
	// Elsewhere is the one of Homes that stands in for the usual one, if any does.
	Elsewhere string
}

// Home is where programs are staged on the node, so that they can run.
func (i Installation) Home() string { return cmp.Or(i.Elsewhere, Homes[0]) }

// Inspect finds out how a node's binaries are installed.
func Inspect(ctx context.Context, on *host.Host) (Installation, error) {
	output, err := on.Run(ctx, host.Script{Name: "inspect-binaries", Text: inspectScript, Args: Homes})
	if err != nil {
		return Installation{}, err
	}
	return parseInstallation(string(output)), nil
}

func parseInstallation(output string) Installation {
	type ownership struct{ manager, name, version string }
	installed, owners := Installation{Binaries: map[string]string{}}, map[string]ownership{}
	for line := range strings.Lines(output) {
		key, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		binary, value, _ := strings.Cut(rest, " ")
		switch words := strings.Fields(value); {
		case key == "path":
			installed.Binaries[binary] = value
		case key == "elsewhere" && slices.Contains(Homes, rest):
			installed.Elsewhere = rest
		case key == "readonly":
			installed.ReadOnly = append(installed.ReadOnly, binary)
		case key == "package" && len(words) >= 3:
			owners[binary] = ownership{
				words[0], words[1], strings.Replace(upstreamVersion.FindString(words[2]), "~", "-", 1),
			}
		}
	}
	// A kubectl from some other product's package, such as a cloud's tools, has versions of its own.
	if owner, owned := owners["kubectl"]; owned && !strings.HasPrefix(owner.version, "1.") {
		delete(owners, "kubectl")
		delete(installed.Binaries, "kubectl")
		installed.ReadOnly = slices.DeleteFunc(installed.ReadOnly, func(binary string) bool {
			return binary == "kubectl"
		})
	}
	slices.Sort(installed.ReadOnly)
	manager := owners["kubeadm"].manager
	if manager == "" || manager != owners["kubelet"].manager {
		return installed
	}
	installed.Manager, installed.Packages = manager, map[string]string{}
	var lowest *version.Version
	for binary, owner := range owners {
		if owner.manager != manager {
			continue
		}
		installed.Packages[binary] = owner.name
		if parsed, err := version.ParseSemantic(owner.version); err == nil &&
			(lowest == nil || parsed.LessThan(lowest)) {
			lowest, installed.PackageVersion = parsed, "v"+owner.version
		}
	}
	return installed
}
