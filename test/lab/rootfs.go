//go:build linux

package lab

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"

	"golang.org/x/sys/unix"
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
	return mmdebstrap(ctx, "--variant=minbase", "--include="+packages, debianSuite, dir)
}

func mmdebstrap(ctx context.Context, args ...string) error {
	// In its own mount namespace, an interrupted mmdebstrap leaves nothing mounted.
	return run(ctx, append([]string{"unshare", "--mount", "mmdebstrap", "--quiet"}, args...)...)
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
	// Machine is set for the files of a whole machine.
	Machine bool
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

// mountRoot makes the node's root directory: a base system, the release's programs, and the node's own files on top.
func (n *Node) mountRoot(ctx context.Context, r *release, base string) (string, error) {
	root, upper, work := filepath.Join(n.dir(), "rootfs"), filepath.Join(n.dir(), "upper"),
		filepath.Join(n.dir(), "work")
	for _, dir := range []string{root, upper, work} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return "", err
		}
	}
	layers := fmt.Sprintf("lowerdir=%s:%s,upperdir=%s,workdir=%s", r.packages(), base, upper, work)
	if err := unix.Mount("overlay", root, "overlay", 0, layers); err != nil {
		return "", fmt.Errorf("mounting an overlay at %s: %w; set CPJOIN_LAB_DIR to a directory on ext4 or XFS",
			root, err)
	}
	data := n.cluster.facts()
	data.Node, data.Machine = n, n.isMachine()
	data.CgroupV2 = data.CgroupV2 || data.Machine
	if err := customize(ctx, root, data); err != nil || !data.CoreDNS {
		return root, err
	}
	return root, n.cluster.giveResolver(root)
}

// renderTree writes the templates below a directory of files/ to the same paths below root, unless they come out empty.
func renderTree(tree, root string, data facts) error {
	return fs.WalkDir(files, tree, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := render(name, data)
		if err != nil || len(text) == 0 {
			return err
		}
		return writeFile(filepath.Join(root, strings.TrimPrefix(name, tree)), text, 0o644)
	})
}

// customize turns a copy of the base system into one node, with the templates under files/node and those of its kind.
func customize(ctx context.Context, root string, data facts) error {
	kind, enabled, masked := "files/container", []string{"kubelet"}, maskedUnits
	if data.Machine {
		kind, enabled, masked = "files/machine", machineUnits, machineMaskedUnits
	}
	if err := errors.Join(renderTree("files/node", root, data), renderTree(kind, root, data)); err != nil {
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
	systemctl := []string{"chroot", root, "/usr/bin/systemctl", "--quiet", "--root=/"}
	if err := run(ctx, slices.Concat(systemctl, []string{"enable"}, enabled)...); err != nil {
		return err
	}
	return run(ctx, slices.Concat(systemctl, []string{"mask"}, masked)...)
}
