//go:build linux || darwin

package main

import (
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// copyOwnership gives a new file the owner, group and extended attributes of the one that it replaces.
func copyOwnership(file *os.File, original string, info fs.FileInfo) error {
	current, err := file.Stat()
	if err != nil {
		return err
	}
	have, want := current.Sys().(*syscall.Stat_t), info.Sys().(*syscall.Stat_t)
	if have.Uid != want.Uid || have.Gid != want.Gid {
		if err := file.Chown(int(want.Uid), int(want.Gid)); err != nil {
			return fmt.Errorf("its owner cannot be kept; run as that user or as root: %w", err)
		}
	}
	copyExtendedAttributes(file, original)
	return nil
}

// copyExtendedAttributes copies a file's extended attributes, such as ACLs and SELinux labels.
// Some attributes are the kernel's alone to set, and some file systems have none, so a failure is no error.
func copyExtendedAttributes(file *os.File, original string) {
	buffer := make([]byte, 64<<10)
	size, err := unix.Listxattr(original, buffer)
	if err != nil {
		return
	}
	for name := range strings.SplitSeq(string(buffer[:size]), "\x00") {
		if size, err := unix.Getxattr(original, name, buffer); err == nil {
			_ = unix.Fsetxattr(int(file.Fd()), name, buffer[:size], 0)
		}
	}
}

func hasOtherLinks(info fs.FileInfo) bool { return info.Sys().(*syscall.Stat_t).Nlink > 1 }
