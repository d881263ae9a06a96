//go:build linux

package lab

import (
	"context"
	"errors"
	"strings"
)

// AddPrograms gives a node the files of some Debian packages and their dependencies, without telling its dpkg.
// It replaces no file, and needs a route to Debian's archive the first time.
func (n *Node) AddPrograms(ctx context.Context, packages ...string) error {
	list := strings.Join(packages, ",")
	dir, err := cached(ctx, "programs-"+fingerprint(debianSuite, list), func(dir string) error {
		return bootstrapDebian(ctx, list, dir)
	})
	if err != nil {
		return err
	}
	pack, unpack := command(ctx, "tar", "-cC", dir, "usr", "etc"), n.Command(ctx, "tar", "-xC", "/", "--skip-old-files")
	archive, err := pack.StdoutPipe()
	if err != nil {
		return err
	}
	if err := pack.Start(); err != nil {
		return err
	}
	unpack.Stdin = archive
	_, err = outputAs(n.Name+": adding "+list, unpack)
	_ = archive.Close() // ends a tar that nothing reads any more
	return errors.Join(err, pack.Wait())
}
