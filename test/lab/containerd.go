//go:build linux

package lab

import (
	"context"
	"io"
)

// Containerd returns a directory with the daemon and the shim of a containerd 2 release, such as "2.3.7", which it
// builds unless the cache has them.
func Containerd(ctx context.Context, version string, progress io.Writer) (string, error) {
	return cached(ctx, "containerd-programs-"+version, func(dir string) error {
		const source = "github.com/containerd/containerd/v2"
		newLogger(progress).printf("building containerd %s", version)
		module, err := newScratchModule(ctx)
		if err != nil {
			return err
		}
		defer module.remove()
		if err := module.adoptRequirements(ctx); err != nil {
			return err
		}
		if _, err := module.goTool(ctx, "mod", "edit", "-require", source+"@v"+version); err != nil {
			return err
		}
		_, err = module.goTool(ctx, "build", "-tags", "no_btrfs,no_devmapper,no_zfs,no_tracing",
			"-ldflags", "-s -w -X "+source+"/version.Version="+version, "-o", dir+"/",
			source+"/cmd/containerd", source+"/cmd/containerd-shim-runc-v2")
		return err
	})
}
