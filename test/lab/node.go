//go:build linux

package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Node is one of the lab's machines.
type Node struct {
	Number  int
	Name    string
	Address netip.Addr

	cluster *Cluster
}

// Node returns node n, whether or not it has been booted.
func (c *Cluster) Node(n int) *Node {
	return &Node{Number: n, Name: fmt.Sprintf("n%d", n), Address: c.network().node(n), cluster: c}
}

func (n *Node) dir() string        { return statePath(n.Name) }
func (n *Node) netns() string      { return workstationNetns + "-" + n.Name }
func (n *Node) bridgePort() string { return "v" + n.Name }

// Command runs a program on the node as root.
func (n *Node) Command(ctx context.Context, argv ...string) *exec.Cmd {
	return n.hardware().command(ctx, argv)
}

// Run runs a program on the node as root and returns its standard output, even if it fails.
// The error carries the arguments and the standard error.
func (n *Node) Run(ctx context.Context, argv ...string) (string, error) {
	return outputAs(n.Name+": "+strings.Join(argv, " "), n.Command(ctx, argv...))
}

// ReadFile reads a file on the node. If there is none, the error matches fs.ErrNotExist.
func (n *Node) ReadFile(ctx context.Context, path string) ([]byte, error) {
	const absent = 44
	script := fmt.Sprintf(`[ -e "$1" ] || exit %d; exec cat -- "$1"`, absent)
	description := n.Name + ": reading " + path
	content, err := outputAs(description, n.Command(ctx, "sh", "-c", script, "sh", path))
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == absent {
		return nil, fmt.Errorf("%s: %w", description, fs.ErrNotExist)
	}
	if err != nil {
		return nil, err
	}
	return []byte(content), nil
}

// WriteFile replaces a file on the node in one step, and makes its parent directories.
func (n *Node) WriteFile(ctx context.Context, path string, data []byte, mode fs.FileMode) error {
	return n.write(ctx, path, bytes.NewReader(data), mode)
}

func (n *Node) write(ctx context.Context, path string, content io.Reader, mode fs.FileMode) error {
	// The temporary file is hidden, so that the kubelet does not take it for a manifest.
	const script = `mkdir -p -- "$1" && new=$(mktemp -p "$1" .lab.XXXXXX) || exit
cat >"$new" && chmod "$3" "$new" && mv -fT -- "$new" "$2" || { rm -f -- "$new"; exit 1; }`
	cmd := n.Command(ctx, "sh", "-c", script, "sh", filepath.Dir(path), path, fmt.Sprintf("%o", mode.Perm()))
	cmd.Stdin = content
	_, err := outputAs(n.Name+": writing "+path, cmd)
	return err
}

// CopyIn copies a file from this machine to the node, with its mode.
func (n *Node) CopyIn(ctx context.Context, from, to string) error {
	file, err := os.Open(from)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return n.write(ctx, to, file, info.Mode()&0o755)
}

// LoadImages imports image archives from this machine into the node's containerd.
func (n *Node) LoadImages(ctx context.Context, archives ...string) error {
	for _, archive := range archives {
		if err := n.loadImage(ctx, archive); err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) loadImage(ctx context.Context, archive string) error {
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer file.Close()
	cmd := n.Command(ctx, "ctr", "--namespace", "k8s.io", "images", "import", "-")
	cmd.Stdin = file
	_, err = outputAs(n.Name+": importing "+archive, cmd)
	return err
}

// InstallVersion imports the images of a Kubernetes version, and installs the named programs of it in /usr/bin.
// It restarts nothing. Options.Images is the faster way to the images alone.
func (n *Node) InstallVersion(ctx context.Context, version string, binaries ...string) error {
	for _, program := range binaries {
		if !slices.Contains(kubernetesPrograms, program) {
			return fmt.Errorf("there is no program %q to install; choose from %v", program, kubernetesPrograms)
		}
	}
	r, err := prepare(ctx, version, n.cluster.log)
	if err != nil {
		return err
	}
	archives, err := n.cluster.archivesOf(ctx, r)
	if err != nil {
		return err
	}
	if err := n.LoadImages(ctx, archives...); err != nil {
		return err
	}
	for _, program := range binaries {
		if err := n.CopyIn(ctx, filepath.Join(r.binaries, program), "/usr/bin/"+program); err != nil {
			return err
		}
	}
	return nil
}

// explain adds the end of the node's journal to an error, since the node may be gone by the time someone reads it.
func (n *Node) explain(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil {
		return err
	}
	journal, _ := n.Run(ctx, "journalctl", "--no-pager", "--output=cat", "--lines=20", "--unit=kubelet")
	return fmt.Errorf("%w\nthe kubelet's last lines on %s:\n%s", err, n.Name, journal)
}
