//go:build linux

package lab

import (
	"context"
	"io"
	"os"
	"path/filepath"
)

const (
	machineSuite    = "trixie"
	machinePackages = "linux-image-cloud-amd64,tiny-initramfs,systemd,systemd-sysv,udev,dbus,kmod,openssh-server," +
		"containerd,runc,iproute2,iptables,conntrack,procps,curl,containernetworking-plugins"

	rootDisk, etcdDisk, swapDisk = "root.disk", "etcd.disk", "swap.disk"
)

var (
	machineUnits       = []string{"kubelet", "lab-network"}
	machineMaskedUnits = []string{
		"getty.target", "apt-daily.timer", "apt-daily-upgrade.timer", "fstrim.timer", "dpkg-db-backup.timer",
		"systemd-firstboot.service", "ldconfig.service", "systemd-hwdb-update.service",
	}
)

// emulator returns the command for Debian 13's QEMU, which runs on its own libraries.
func emulator(ctx context.Context, log *logger) ([]string, error) {
	dir, err := cached(ctx, "qemu-"+machineSuite, func(dir string) error {
		log.printf("fetching QEMU")
		return mmdebstrap(ctx, "--variant=extract", "--include=qemu-system-x86", machineSuite, dir)
	})
	libraries := filepath.Join(dir, "usr/lib/x86_64-linux-gnu")
	return []string{
		"env", "QEMU_MODULE_DIR=" + filepath.Join(libraries, "qemu"),
		filepath.Join(libraries, "ld-linux-x86-64.so.2"), "--library-path", libraries,
		filepath.Join(dir, "usr/bin/qemu-system-x86_64"),
		"-L", filepath.Join(dir, "usr/share/qemu"), "-L", filepath.Join(dir, "usr/share/seabios"),
	}, err
}

// BuildMachine fetches what Options.Machine needs, ahead of time.
func BuildMachine(ctx context.Context, progress io.Writer) error {
	log := newLogger(progress)
	if _, err := emulator(ctx, log); err != nil {
		return err
	}
	_, err := machineRootfs(ctx, false, log)
	return err
}

func machineRootfs(ctx context.Context, selinux bool, log *logger) (string, error) {
	// The stock profiles are for desktop programs, and would be compiled at each boot.
	packages, hook := machinePackages+",apparmor", `find "$1/etc/apparmor.d" -maxdepth 1 -type f ! -name runc -delete`
	if selinux {
		packages = machinePackages + ",selinux-policy-default,policycoreutils"
		script, err := files.ReadFile("files/selinux.sh")
		if err != nil {
			return "", err
		}
		hook = string(script)
	}
	const initrd = `chroot "$1" mktirfs -o /boot/lab.img -m no -M no --include-modules=virtio_pci,virtio_blk,ext4 ` +
		`"$(ls "$1/usr/lib/modules")"`
	return cached(ctx, "machine-"+fingerprint(machineSuite, packages, hook, initrd), func(dir string) error {
		log.printf("building the machine's root file system")
		return mmdebstrap(ctx, "--variant=minbase", "--include="+packages, "--customize-hook="+hook,
			"--customize-hook="+initrd, machineSuite, dir)
	})
}

// create makes the machine's disks, with the images already unpacked, and its cable to the bridge.
func (m machine) create(ctx context.Context, r *release) error {
	base, err := machineRootfs(ctx, m.cluster.record.Options.SELinux, m.cluster.log)
	if err != nil {
		return err
	}
	images, err := m.cluster.containerdRoot(ctx, r)
	if err != nil {
		return err
	}
	root, err := m.mountRoot(ctx, r, base)
	if err != nil {
		return err
	}
	script, err := files.ReadFile("files/make-disks.sh")
	if err != nil {
		return err
	}
	_, err = outputAs("making the disks", command(ctx, "unshare", "--mount", "sh", "-c", string(script),
		"make-disks", root, images, m.dir()))
	if err != nil {
		return err
	}
	err = ipBatch(ctx, workstationNetns, "tuntap add "+m.bridgePort()+" mode tap",
		"link set "+m.bridgePort()+" master br0 up")
	if err != nil {
		return err
	}
	return os.WriteFile(m.path("made"), nil, 0o600)
}
