//go:build linux

package lab

import (
	"context"
	"path/filepath"
)

// InstallEtcdutl puts etcdutl of an etcd release, such as "3.5.21", in the node's /usr/local/bin.
func (n *Node) InstallEtcdutl(ctx context.Context, version string) error {
	dir, err := cached(ctx, "etcdutl-"+version, func(dir string) error {
		const program = "go.etcd.io/etcd/etcdutl/v3"
		n.cluster.log.printf("building etcdutl %s", version)
		module, err := newScratchModule(ctx)
		if err != nil {
			return err
		}
		defer module.remove()
		if _, err := module.goTool(ctx, "get", program+"@v"+version); err != nil {
			return err
		}
		// With etcdBinary's flags, most of it is in Go's build cache already.
		_, err = module.goTool(ctx, "build", "-gcflags=all=-dwarf=false", "-gcflags=std=", "-ldflags", "-s -w",
			"-o", filepath.Join(dir, "etcdutl"), program)
		return err
	})
	if err != nil {
		return err
	}
	return n.CopyIn(ctx, filepath.Join(dir, "etcdutl"), "/usr/local/bin/etcdutl")
}
