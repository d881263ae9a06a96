//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
)

// Available returns nil if this machine can run a lab, and otherwise why it cannot.
func Available() error {
	if os.Geteuid() != 0 {
		return errors.New("the lab needs root, to make network namespaces and containers")
	}
	return nil
}

// Dir is where the lab keeps what it has built (cache/) and the running cluster (state/).
func Dir() string {
	dir := os.Getenv("CPJOIN_LAB_DIR")
	if dir == "" {
		return "/var/tmp/cpjoin-lab"
	}
	if absolute, err := filepath.Abs(dir); err == nil {
		return absolute
	}
	return dir
}

func statePath(elem ...string) string {
	return filepath.Join(Dir(), "state", filepath.Join(elem...))
}

// claimDir makes Dir. Root runs what is kept there, so one that another user made first is refused.
func claimDir() error {
	if err := os.MkdirAll(Dir(), 0o755); err != nil {
		return fmt.Errorf("%w; set CPJOIN_LAB_DIR to a directory that you can write", err)
	}
	info, err := os.Lstat(Dir())
	if err != nil {
		return err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		owner := int(stat.Uid)
		if owner != 0 && owner != os.Geteuid() && strconv.Itoa(owner) != os.Getenv("SUDO_UID") {
			return fmt.Errorf("%s belongs to user %d; remove it, or set CPJOIN_LAB_DIR to a directory of your own",
				Dir(), owner)
		}
	}
	return nil
}

// installHostPackages installs the Debian packages that the lab needs and this machine lacks.
func installHostPackages(ctx context.Context, log *logger) error {
	var missing []string
	for _, need := range []struct {
		pkg     string
		present bool
	}{
		{"debian-archive-keyring", exists("/usr/share/keyrings/debian-archive-keyring.gpg")},
		{"e2fsprogs", onPath("mke2fs")},
		{"gcc", onPath("gcc")},
		{"haproxy", onPath("haproxy")},
		{"iproute2", onPath("ip")},
		{"libc6-dev", exists("/usr/include/signal.h")},
		{"mmdebstrap", onPath("mmdebstrap")},
		{"nftables", onPath("nft")},
		{"openssh-client", onPath("ssh")},
		{"runc", onPath("runc")},
	} {
		if !need.present {
			missing = append(missing, need.pkg)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	if !onPath("apt-get") {
		return fmt.Errorf("this machine has no apt-get: install the equivalents of Debian's %v", missing)
	}
	log.printf("installing %v", missing)
	if err := run(ctx, "apt-get", "update", "-qq"); err != nil {
		log.printf("going on with the package lists as they are: %v", err)
	}
	return run(ctx, append([]string{
		"env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "-y", "-qq", "-o", "DPkg::Lock::Timeout=300",
	}, missing...)...)
}

func onPath(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func writeFile(path string, data []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, data, mode)
}

// cgroupV2 reports whether this machine has only the unified cgroup hierarchy.
func cgroupV2() bool { return exists("/sys/fs/cgroup/cgroup.controllers") }
