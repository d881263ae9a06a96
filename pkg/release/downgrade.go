package release

import (
	"context"
	_ "embed"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/cpjoin/cpjoin/pkg/host"
)

//go:embed scripts/unheld.sh
var unheldScript string

// apt reads all its lists afresh.
const queryTimeout = 2 * time.Minute

// Downgrade is a way in which a node's package manager would put an older kubelet back after an upgrade.
type Downgrade struct{ Problem, Cure string }

// LaterDowngrade returns nil if routine updates will leave the kubelet alone once it is at the version that Stage left
// in dir.
func (c *Downloader) LaterDowngrade(
	ctx context.Context, on *host.Host, installed Installation, version, dir string,
) (*Downgrade, error) {
	to, err := newDownload(on, version, dir)
	switch {
	case err != nil:
		return nil, err
	case !c.UsesPackages(installed):
		return to.unheldPackage(ctx, installed)
	case installed.Manager == "apt":
		return to.oldPin(ctx, installed)
	}
	return nil, nil
}

// unheldPackage is for a kubelet that is replaced behind its package's back.
func (d download) unheldPackage(ctx context.Context, installed Installation) (*Downgrade, error) {
	output, err := d.host.Run(ctx, host.Script{
		Name: "find-unheld-package", Text: unheldScript, Timeout: queryTimeout,
		Args: []string{installed.Binaries["kubelet"], strings.TrimPrefix(d.version, "v")},
	})
	if err != nil {
		return nil, err
	}
	return parseUnheld(string(output), d.version, installed.Manager != ""), nil
}

func parseUnheld(output, target string, canUsePackages bool) *Downgrade {
	words := strings.Fields(output)
	if len(words) != 3 {
		return nil
	}
	manager, name := words[0], words[1]
	// An update within the target's minor brings its newest patch.
	recorded, err := version.ParseGeneric(upstreamVersion.FindString(words[2]))
	if err == nil && recorded.Minor() >= version.MustParseGeneric(target).Minor() {
		return nil
	}
	cure := "hold the package on the node, "
	switch manager {
	case "apt":
		cure += "with `apt-mark hold " + name + "`"
	case "zypper":
		cure += "with `zypper addlock " + name + "`"
	case "pacman":
		cure += "with `IgnorePkg = " + name + "` in /etc/pacman.conf"
	default:
		cure += "with `excludepkgs=" + name + "` (for yum, `exclude=`) in " + manager + "'s configuration"
	}
	if canUsePackages {
		cure += "; or leave out --binaries, so that the package is upgraded too"
	}
	return &Downgrade{Cure: cure, Problem: fmt.Sprintf(
		"its kubelet belongs to the package %s %s, which is not held and would stay at that version, "+
			"so a routine update by %s would downgrade the kubelet",
		name, words[2], manager)}
}

func (d download) oldPin(ctx context.Context, installed Installation) (*Downgrade, error) {
	script, err := d.packageScript("pinned", installed, queryTimeout)
	if err != nil {
		return nil, err
	}
	output, err := d.host.Run(ctx, script)
	if pinned := strings.TrimSpace(string(output)); err == nil && pinned != "" {
		return &Downgrade{
			Problem: fmt.Sprintf("an apt pin prefers %s %s so strongly that `apt upgrade` would downgrade the "+
				"kubelet to it whenever it is not held",
				installed.Packages["kubelet"], pinned),
			Cure: "in /etc/apt/preferences or preferences.d on the node, move the pin to " +
				strings.TrimPrefix(d.version, "v") +
				", or lower its Pin-Priority below 1000",
		}, nil
	}
	return nil, err
}
