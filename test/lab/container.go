//go:build linux

package lab

import (
	"context"
	"os/exec"
	"path/filepath"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

const nodePath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// capabilityNames are indexed by number. The blanks are those over the machine itself, which no node gets:
// SYS_MODULE, SYS_RAWIO, SYS_BOOT and SYS_TIME.
var capabilityNames = []string{
	"CHOWN", "DAC_OVERRIDE", "DAC_READ_SEARCH", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID", "SETPCAP",
	"LINUX_IMMUTABLE", "NET_BIND_SERVICE", "NET_BROADCAST", "NET_ADMIN", "NET_RAW", "IPC_LOCK", "IPC_OWNER", "", "",
	"SYS_CHROOT", "SYS_PTRACE", "SYS_PACCT", "SYS_ADMIN", "", "SYS_NICE", "SYS_RESOURCE", "", "SYS_TTY_CONFIG", "MKNOD",
	"LEASE", "AUDIT_WRITE", "AUDIT_CONTROL", "SETFCAP", "MAC_OVERRIDE", "MAC_ADMIN", "SYSLOG", "WAKE_ALARM",
	"BLOCK_SUSPEND", "AUDIT_READ", "PERFMON", "BPF", "CHECKPOINT_RESTORE",
}

// nodeCapabilities returns those of capabilityNames that this process can pass on.
func nodeCapabilities() []string {
	var names []string
	for number, name := range capabilityNames {
		if held, err := unix.PrctlRetInt(unix.PR_CAPBSET_READ, uintptr(number), 0, 0, 0); err == nil &&
			held == 1 && name != "" {
			names = append(names, "CAP_"+name)
		}
	}
	return names
}

// systemdOwnsCgroups reports whether a node's cgroup has to be asked of this machine's systemd, which on cgroup v2
// takes controllers away from cgroups that it has not delegated.
func systemdOwnsCgroups() bool { return cgroupV2() && exists("/run/systemd/system") }

func runc(ctx context.Context, args ...string) *exec.Cmd {
	argv := []string{"runc", "--root", statePath("runc")}
	if systemdOwnsCgroups() {
		argv = append(argv, "--systemd-cgroup")
	}
	return command(ctx, append(argv, args...)...)
}

func (n *Node) containerSpec() *specs.Spec {
	cgroup := "cpjoin-" + n.Name // relative, so that the limits on this process hold for the node too
	if systemdOwnsCgroups() {
		cgroup = "system.slice:cpjoin:" + n.Name
	}
	capabilities := nodeCapabilities()
	return &specs.Spec{
		Version:  "1.0.2",
		Hostname: n.Name,
		Root:     &specs.Root{Path: "rootfs"},
		Process: &specs.Process{
			Args: []string{"/bin/sh", "/usr/local/sbin/boot.sh"},
			Cwd:  "/",
			Env:  []string{"container=cpjoin-lab", "PATH=" + nodePath},
			Capabilities: &specs.LinuxCapabilities{
				Bounding: capabilities, Effective: capabilities, Permitted: capabilities,
			},
		},
		Mounts: []specs.Mount{
			{Destination: "/proc", Type: "proc", Source: "proc"},
			{Destination: "/dev", Type: "tmpfs", Source: "tmpfs", Options: []string{"mode=755"}},
			{
				Destination: "/dev/pts", Type: "devpts", Source: "devpts",
				Options: []string{"newinstance", "ptmxmode=0666"},
			},
			{Destination: "/dev/shm", Type: "tmpfs", Source: "shm"},
			{Destination: "/sys", Type: "sysfs", Source: "sysfs", Options: []string{"ro"}},
			{Destination: "/sys/fs/cgroup", Type: "cgroup", Source: "cgroup", Options: []string{"rw"}},
			{Destination: "/run", Type: "tmpfs", Source: "tmpfs", Options: []string{"mode=755"}},
			// containerd's overlay mounts cannot have their upper directories on the root's overlay.
			{Destination: "/var", Type: "bind", Source: filepath.Join(n.dir(), "var"), Options: []string{"bind"}},
		},
		Linux: &specs.Linux{
			CgroupsPath:   cgroup,
			Resources:     &specs.LinuxResources{Devices: []specs.LinuxDeviceCgroup{{Allow: true, Access: "rwm"}}},
			ReadonlyPaths: []string{"/proc/sys/kernel", "/proc/sys/vm", "/proc/sys/fs"},
			Namespaces: []specs.LinuxNamespace{
				{Type: specs.PIDNamespace},
				{Type: specs.MountNamespace},
				{Type: specs.UTSNamespace},
				{Type: specs.IPCNamespace},
				{Type: specs.CgroupNamespace},
				{Type: specs.NetworkNamespace, Path: netnsPath(n.netns())},
			},
		},
	}
}
