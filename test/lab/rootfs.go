//go:build linux

package lab

import (
	"bytes"
	"context"
	"embed"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"text/template"
)

//go:embed files
var files embed.FS

const (
	debianSuite  = "bookworm"
	nodePackages = "systemd,systemd-sysv,dbus,containerd,runc,iproute2,iptables,nftables,conntrack,procps,ethtool,socat,curl," +
		"containernetworking-plugins"
)

// maskedUnits would touch the machine that the nodes share, or only waste its time.
var maskedUnits = []string{
	"systemd-sysctl.service", "systemd-binfmt.service", "systemd-modules-load.service", "systemd-pstore.service",
	"systemd-random-seed.service", "systemd-journald-audit.socket", "getty.target", "sys-kernel-debug.mount",
	"sys-kernel-tracing.mount", "sys-kernel-config.mount", "dev-hugepages.mount", "proc-sys-fs-binfmt_misc.automount",
	"fstrim.timer", "apt-daily.timer", "apt-daily-upgrade.timer", "e2scrub_all.timer", "e2scrub_reap.service",
}

// baseRootfs returns the Debian system under every node. Nothing writes to it once it is built.
func baseRootfs(ctx context.Context, log *logger) (string, error) {
	return cached(ctx, "rootfs-"+fingerprint(debianSuite, nodePackages), func(dir string) error {
		log.printf("building the nodes' root file system")
		return bootstrapDebian(ctx, nodePackages, dir)
	})
}

func bootstrapDebian(ctx context.Context, packages, dir string) error {
	// In its own mount namespace, an interrupted mmdebstrap leaves nothing mounted.
	return run(ctx, "unshare", "--mount", "mmdebstrap", "--quiet", "--variant=minbase", "--include="+packages,
		debianSuite, dir)
}

// facts are what the templates under files/ may refer to.
type facts struct {
	Network    network
	Node       *Node // nil outside files/node
	Version    string
	Minor      int
	PauseImage string
	CgroupV2   bool
	CoreDNS    bool
}

func render(name string, data facts) ([]byte, error) {
	parsed, err := template.ParseFS(files, name)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	err = parsed.Execute(&text, data)
	return text.Bytes(), err
}

// customize turns a copy of the base system into one node, with the templates under files/node.
func customize(ctx context.Context, root string, data facts) error {
	const tree = "files/node"
	err := fs.WalkDir(files, tree, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := render(name, data)
		if err != nil {
			return err
		}
		return writeFile(filepath.Join(root, strings.TrimPrefix(name, tree)), text, 0o644)
	})
	if err != nil {
		return err
	}
	for _, dir := range []string{"etc/kubernetes/manifests", "usr/lib/modules"} {
		if err := os.MkdirAll(filepath.Join(root, dir), 0o755); err != nil {
			return err
		}
	}
	for _, empty := range []string{"etc/resolv.conf", "etc/machine-id"} {
		path := filepath.Join(root, empty)
		// Either may be a symbolic link, which from here would lead to this machine's own file.
		if err := os.RemoveAll(path); err != nil {
			return err
		}
		if err := writeFile(path, nil, 0o644); err != nil {
			return err
		}
	}
	if err := run(ctx, "chroot", root, "/usr/bin/systemctl", "--quiet", "--root=/", "enable", "kubelet"); err != nil {
		return err
	}
	return run(ctx,
		append([]string{"chroot", root, "/usr/bin/systemctl", "--quiet", "--root=/", "mask"}, maskedUnits...)...)
}
