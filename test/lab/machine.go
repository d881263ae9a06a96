//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// machine is a node with its own kernel and disks, under QEMU's emulation. Tests reach it by SSH; the plugin never does.
type machine struct{ *Node }

// kernelArguments save an emulator much work. Any clock but the TSC makes each reading of the time a device access,
// code that keeps its address need not be translated again, and coarse timers wake Go's threads far less often.
// As on XFS, a file is not flushed just because it is renamed over another.
const kernelArguments = "root=/dev/vda rw rootflags=noauto_da_alloc console=ttyS0 quiet net.ifnames=0 " +
	"mitigations=off norandmaps nokaslr init_on_alloc=0 tsc=reliable clocksource=tsc cryptomgr.notests nowatchdog " +
	"highres=off preempt=none"

func (m machine) path(name string) string { return filepath.Join(m.dir(), name) }

func (m machine) made() bool { return exists(m.path("made")) }

// pid is QEMU's, or 0. An ID that has since gone to another process does not count.
func (m machine) pid() int {
	text, _ := os.ReadFile(m.path("qemu.pid")) // there is none before the first start
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	if line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); !strings.Contains(string(line), m.dir()) {
		return 0
	}
	return pid
}

func (m machine) running(context.Context) bool { return m.pid() != 0 }

func (m machine) switchOn(ctx context.Context) error {
	argv, err := emulator(ctx, m.cluster.log)
	if err != nil {
		return err
	}
	arguments := kernelArguments
	if m.cluster.record.Options.SELinux {
		arguments += " security=selinux"
	}
	argv = append(argv, "-accel", "tcg,thread=multi", "-cpu", "Nehalem", "-smp", "2", "-m", "3G", "-nodefaults",
		"-display", "none", "-serial", "file:"+m.path("console.log"), "-device", "virtio-rng-pci",
		"-kernel", m.path("vmlinuz"), "-initrd", m.path("initrd.img"), "-append", arguments,
		"-netdev", "tap,id=net,script=no,downscript=no,ifname="+m.bridgePort(),
		"-device", fmt.Sprintf("virtio-net-pci,netdev=net,romfile=,mac=02:00:00:78:01:%02d", m.Number),
		"-daemonize", "-pidfile", m.path("qemu.pid"))
	for _, disk := range []string{rootDisk, etcdDisk, swapDisk} {
		argv = append(argv, "-drive", "format=raw,if=virtio,file="+m.path(disk))
	}
	_, err = outputAs("starting "+m.Name, m.cluster.Command(ctx, argv[0], argv[1:]...))
	return err
}

func (m machine) switchOff(ctx context.Context) error {
	if pid := m.pid(); pid != 0 {
		if err := unix.Kill(pid, unix.SIGKILL); err != nil {
			return err
		}
	}
	_ = m.ssh(ctx, "-O", "exit").Run() // there need be no connection
	return eventually(ctx, time.Minute, m.Name+" to stop", func(context.Context) error {
		// It holds this lock until it has let go of its disks and its network port.
		file, err := os.Open(m.path("qemu.pid"))
		if errors.Is(err, os.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		defer file.Close()
		return unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_RDLCK})
	})
}

func (m machine) command(ctx context.Context, argv []string) *exec.Cmd {
	words := []string{"--", "PATH=" + nodePath, "exec"}
	for _, word := range argv {
		words = append(words, "'"+strings.ReplaceAll(word, "'", `'\''`)+"'")
	}
	return m.ssh(ctx, words...)
}

// ssh shares one connection, since a key exchange takes the machine a second.
func (m machine) ssh(ctx context.Context, args ...string) *exec.Cmd {
	options := []string{"-F", "none", "-i", m.path("key"), "-l", "root"}
	for _, option := range []string{
		"BatchMode=yes", "LogLevel=ERROR", "StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null",
		"ConnectTimeout=20", "ServerAliveInterval=5", "ServerAliveCountMax=12", "KexAlgorithms=curve25519-sha256",
		"ControlMaster=auto", "ControlPersist=yes", "ControlPath=" + m.path("ssh"),
	} {
		options = append(options, "-o", option)
	}
	return m.cluster.Command(ctx, "ssh", slices.Concat(options, []string{m.Address.String()}, args)...)
}
