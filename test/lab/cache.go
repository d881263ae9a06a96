//go:build linux

package lab

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// cached returns the cache's directory of that name, and first has build fill it if it is not there.
// A directory appears whole or not at all, and concurrent callers, in any process, build it once.
func cached(ctx context.Context, name string, build func(dir string) error) (string, error) {
	if err := claimDir(); err != nil {
		return "", err
	}
	dir := filepath.Join(Dir(), "cache", name)
	if exists(dir) {
		return dir, nil
	}
	lock, err := lockFile(ctx, dir+".lock")
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if exists(dir) {
		return dir, nil
	}
	partial := dir + ".partial"
	if err := removeTree(ctx, partial); err != nil {
		return "", err
	}
	if err := os.Mkdir(partial, 0o755); err != nil {
		return "", err
	}
	if err := build(partial); err != nil {
		_ = removeTree(context.WithoutCancel(ctx), partial) // the next attempt tries again
		return "", fmt.Errorf("building %s: %w", name, err)
	}
	return dir, os.Rename(partial, dir)
}

// lockFile waits for an exclusive lock, which lasts until the file is closed.
func lockFile(ctx context.Context, path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return nil, err
	}
	err = eventually(ctx, 2*time.Hour, "another build to release "+path, func(context.Context) error {
		return unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	})
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// removeTree is os.RemoveAll that stops at mount points.
func removeTree(ctx context.Context, path string) error {
	return run(ctx, "rm", "-rf", "--one-file-system", "--", path)
}

// fingerprint goes into a cache entry's name, so that a change to its inputs makes a new entry.
func fingerprint(inputs ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(inputs, "\x00")))
	return fmt.Sprintf("%x", sum[:4])
}
