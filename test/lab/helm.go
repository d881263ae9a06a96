//go:build linux

package lab

import (
	"context"
	"os"
	"path/filepath"
)

// Helm returns the path of that release of Helm, such as "3.19.0". It comes from conda-forge, and so needs micromamba.
func Helm(ctx context.Context, version string) (string, error) {
	dir, err := cached(ctx, "helm-"+version, func(dir string) error {
		prefix := filepath.Join(dir, "conda")
		defer os.RemoveAll(prefix)
		err := run(ctx, "micromamba", "create", "--quiet", "--yes", "--prefix", prefix, "--channel", "conda-forge",
			"kubernetes-helm=="+version)
		if err != nil {
			return err
		}
		return os.Rename(filepath.Join(prefix, "bin", "helm"), filepath.Join(dir, "helm"))
	})
	return filepath.Join(dir, "helm"), err
}
