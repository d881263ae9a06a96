//go:build linux

package rescue

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// move renames a file or directory, or else copies it to the other file system and deletes it once that is whole.
// It is safe to repeat, and deletes only what it has copied itself.
func move(ctx context.Context, from, to string) error {
	copied := filepath.Join(filepath.Dir(to), ".copied-"+filepath.Base(to))
	switch {
	case from == to:
		return nil
	case exists(from) && exists(to) && !exists(copied):
		return fmt.Errorf("%s cannot move to %s, where something has appeared; move that away, and try again",
			from, to)
	case exists(from) && !exists(to):
		if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
			return err
		}
		err := os.Rename(from, to)
		if errors.Is(err, unix.EXDEV) {
			err = copyWhole(ctx, from, to, copied)
		}
		if err := errors.Join(err, flush(filepath.Dir(to)), flush(filepath.Dir(from))); err != nil {
			return err
		}
	}
	if !exists(copied) || !exists(to) {
		return nil
	}
	if err := errors.Join(os.RemoveAll(from), flush(filepath.Dir(from))); err != nil {
		return err
	}
	return os.Remove(copied)
}

// copyWhole keeps modes, owners and labels. Its temporary begins with a dot, so a kubelet would pass over it.
// The markers are made once the copy is whole.
func copyWhole(ctx context.Context, from, to string, markers ...string) error {
	partial := filepath.Join(filepath.Dir(to), ".partial-"+filepath.Base(to))
	if err := errors.Join(os.RemoveAll(partial), os.MkdirAll(filepath.Dir(to), 0o700)); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "sh", "-c", `cp -aLT -- "$0" "$1" && sync -f -- "$1"`, from, partial)
	cmd.SysProcAttr = &unix.SysProcAttr{Pdeathsig: unix.SIGKILL}
	if output, err := cmd.CombinedOutput(); err != nil {
		return errors.Join(fmt.Errorf("copying %s: %w: %s", from, err, output), os.RemoveAll(partial))
	}
	for _, marker := range markers {
		if err := os.WriteFile(marker, nil, 0o600); err != nil {
			return err
		}
	}
	return os.Rename(partial, to)
}

func flush(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// disk is the file system that holds a path, or would.
type disk struct {
	// A rename works only within a mount. Linux tells mounts apart from 5.8 on.
	device, mount uint64
	free          int64
}

func diskOf(path string) (disk, error) {
	for !exists(path) {
		path = filepath.Dir(path)
	}
	var (
		file     unix.Stat_t
		system   unix.Statfs_t
		extended unix.Statx_t
	)
	_ = unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_MNT_ID, &extended)
	err := errors.Join(unix.Stat(path, &file), unix.Statfs(path, &system))
	return disk{device: file.Dev, mount: extended.Mnt_id, free: int64(system.Bavail) * system.Bsize}, err
}

// sizeOf counts what it can read.
func sizeOf(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}
