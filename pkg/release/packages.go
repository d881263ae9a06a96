package release

import (
	"context"
	_ "embed"
	"fmt"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/host"
)

var (
	//go:embed scripts/packages.sh
	packagesScript string
	//go:embed scripts/apt.sh
	aptScript string
	//go:embed scripts/dnf.sh
	dnfScript string
)

// installTimeout includes the wait for another user of the package database, such as unattended upgrades.
const installTimeout = 20 * time.Minute

// InstallPackages makes a node's package database agree with the binaries that Stage left in dir: it switches the
// repository to the release's minor and installs the packages that Stage downloaded. It restarts nothing, and keeps
// holds and edited configuration files. It does nothing if they are installed, or if the node does not use packages.
func (c *Downloader) InstallPackages(
	ctx context.Context, on *host.Host, installed Installation, version, dir string,
) error {
	if !c.UsesPackages(installed) {
		return nil
	}
	to, err := newDownload(on, version, dir)
	if err != nil {
		return err
	}
	return to.installPackages(ctx, installed)
}

func (d download) installPackages(ctx context.Context, installed Installation) error {
	script, err := d.packageScript("install", installed, installTimeout)
	if err != nil {
		return err
	}
	_, err = d.host.RunDetached(ctx, "packages", script)
	return d.explainFullDisk(err)
}

func (d download) stagePackages(ctx context.Context, installed Installation) error {
	script, err := d.packageScript("download", installed, downloadTimeout)
	if err != nil {
		return err
	}
	checksums := map[string]string{}
	for _, binary := range binaries {
		checksums[binary] = "packaged"
	}
	return d.supply(ctx, checksums, func() error {
		_, err := d.host.Run(ctx, script)
		return err
	})
}

func (d download) packageScript(verb string, installed Installation, timeout time.Duration) (host.Script, error) {
	manager, known := map[string]string{"apt": aptScript, "dnf": dnfScript}[installed.Manager]
	if !known {
		return host.Script{}, fmt.Errorf("%s has the unknown package manager %q: use --binaries",
			d.node, installed.Manager)
	}
	// Package versions spell a pre-release with a tilde.
	args := []string{verb, d.dir, strings.Replace(strings.TrimPrefix(d.version, "v"), "-", "~", 1)}
	for _, binary := range binaries {
		args = append(args, installed.Packages[binary])
	}
	return host.Script{
		Name: installed.Manager + "-" + verb, Text: manager + packagesScript, Args: args, Timeout: timeout,
	}, nil
}
