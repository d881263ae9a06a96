//go:build linux

package lab

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
)

// testingSuite has the programs that no stable Debian has yet, such as dnf 5.
const testingSuite = "forky"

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
	return n.copyTree(ctx, dir, "--skip-old-files", "usr", "etc")
}

// AddNewPrograms is AddPrograms from Debian's next release. It does replace shared libraries, since those programs
// need newer ones.
func (n *Node) AddNewPrograms(ctx context.Context, packages ...string) error {
	dir, err := newPrograms(ctx, strings.Join(packages, ","))
	if err != nil {
		return err
	}
	libraries, err := fs.Glob(os.DirFS(dir), "usr/lib/*-linux-gnu")
	if err != nil {
		return err
	}
	if err := n.copyTree(ctx, dir, "--keep-directory-symlink", libraries...); err != nil {
		return err
	}
	return n.copyTree(ctx, dir, "--skip-old-files", "usr", "etc")
}

func newPrograms(ctx context.Context, list string) (string, error) {
	return cached(ctx, "programs-"+fingerprint(testingSuite, list), func(dir string) error {
		// That suite's index expires within a week, and a mirror's may be older. Its signature is still checked.
		return mmdebstrap(ctx, `--aptopt=Acquire::Check-Valid-Until "false"`, "--variant=essential", "--include="+list,
			testingSuite, dir)
	})
}

// copyTree copies paths under dir to the node's root. onConflict is tar's option for those that exist.
func (n *Node) copyTree(ctx context.Context, dir, onConflict string, paths ...string) error {
	pack := command(ctx, append([]string{"tar", "-cC", dir}, paths...)...)
	unpack := n.Command(ctx, "tar", "-xC", "/", onConflict)
	archive, err := pack.StdoutPipe()
	if err != nil {
		return err
	}
	if err := pack.Start(); err != nil {
		return err
	}
	unpack.Stdin = archive
	_, err = outputAs(n.Name+": adding programs", unpack)
	_ = archive.Close() // ends a tar that nothing reads any more
	return errors.Join(err, pack.Wait())
}
