//go:build linux || darwin

package main

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
)

func TestMigrateConfigInPlaceKeepsModeOwnerAndAttributes(t *testing.T) {
	old, migrated := oldAndNewConfig(t)
	enterConfigTree(t, configTree{"a": old})
	hasAttributes := unix.Setxattr("a", "user.site", []byte("east"), 0) == nil
	uid, gid := os.Getuid(), os.Getgid()
	if uid == 0 {
		uid, gid = 1234, 5678
	}
	if err := errors.Join(os.Chown("a", uid, gid), os.Chmod("a", 0o440)); err != nil {
		t.Fatal(err)
	}

	status, _, stderr := runMigrateConfig("-f a --in-place", "")
	info, err := os.Stat("a")
	if status != 0 || err != nil || readConfigTree(t)["a"] != migrated {
		t.Fatalf("not migrated: status %d, %q, %v", status, stderr, err)
	}
	if stat := info.Sys().(*syscall.Stat_t); info.Mode() != 0o440 || int(stat.Uid) != uid || int(stat.Gid) != gid {
		t.Errorf("mode %v, owner %d:%d", info.Mode(), stat.Uid, stat.Gid)
	}
	if size, err := unix.Getxattr("a", "user.site", nil); hasAttributes && size != len("east") {
		t.Errorf("the extended attribute is lost: %v", err)
	}

	runMigrateConfig("-f a --in-place", "")
	if again, err := os.Stat("a"); err != nil || !os.SameFile(info, again) {
		t.Errorf("a second run replaced the file: %v", err)
	}
}

func TestMigrateConfigInPlaceWithLinks(t *testing.T) {
	old, migrated := oldAndNewConfig(t)
	enterConfigTree(t, configTree{"real/a": old, "dir/hard": old})
	err := errors.Join(os.Symlink("../real/a", "dir/one"), os.Symlink("../real/a", "dir/two"),
		os.Symlink("gone", "dir/dangling"),
		os.Symlink(".", "dir/loop"), os.Symlink("dir", "linked"), os.Link("dir/hard", "other-name"),
		unix.Mkfifo("dir/pipe", 0o600))
	if err != nil {
		t.Fatal(err)
	}
	status, _, stderr := runMigrateConfig("-f linked --in-place", "")
	if status != 0 || !strings.Contains(stderr, "linked/hard: it was a hard link") {
		t.Errorf("got status %d and %q", status, stderr)
	}
	// Only regular files are listed, so this also shows that the symbolic links are still links.
	if diff := cmp.Diff(configTree{"real/a": migrated, "dir/hard": migrated, "other-name": old},
		readConfigTree(t)); diff != "" {
		t.Errorf("files (-want +got):\n%s", diff)
	}
}
