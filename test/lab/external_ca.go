//go:build linux

package lab

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
)

const kubeletConf = "/etc/kubernetes/kubelet.conf"

var (
	caKeys = []string{"ca.key", "front-proxy-ca.key", "etcd/ca.key"}

	// sharedFiles are the same on every control-plane node. With caKeys, they are all that the CA's operator keeps.
	sharedFiles = []string{"ca.crt", "front-proxy-ca.crt", "etcd/ca.crt", "sa.key", "sa.pub"}
)

// PlaceExternalCAFiles plays the operator of the external CA. It puts on node n, which must be running, all that a
// control-plane join needs: the CAs' certificates, the service account keys, the leaf certificates and keys for the
// node's name and address, and the kubeconfigs. A kubelet.conf that is there already stays.
func (c *Cluster) PlaceExternalCAFiles(ctx context.Context, n int) error {
	if !c.record.Options.ExternalCA {
		return errors.New("this cluster has its own CA; start the lab with ExternalCA")
	}
	node := c.Node(n)
	if err := c.issueControlPlaneFiles(ctx, node); err != nil {
		return err
	}
	if c.record.Options.ExternalEtcd {
		if err := c.placeExternalEtcdFiles(ctx, node); err != nil {
			return err
		}
	}
	if _, err := node.ReadFile(ctx, kubeletConf); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return c.issueKubeletConf(ctx, node)
}

// issueControlPlaneFiles signs on the workstation, so the CAs' keys never touch a node. Its first call makes the CAs.
func (c *Cluster) issueControlPlaneFiles(ctx context.Context, node *Node, moreKubeconfigs ...string) error {
	out, err := os.MkdirTemp(statePath(), "issued-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(out)
	pki, kept := filepath.Join(out, "pki"), slices.Concat(caKeys, sharedFiles)
	if err := linkPresent(statePath("ca"), pki, kept); err != nil {
		return err
	}
	config, err := c.initConfig(node, pki)
	if err != nil {
		return err
	}
	if _, err := c.kubeadm(ctx, config, "init", "phase", "certs", "all"); err != nil {
		return err
	}
	if _, err := c.kubeadm(ctx, config, "init", "phase", "kubeconfig", "all", "--kubeconfig-dir", out); err != nil {
		return err
	}
	if err := linkPresent(pki, statePath("ca"), kept); err != nil {
		return err
	}
	issued := append([]string{"admin.conf", "controller-manager.conf", "scheduler.conf"}, moreKubeconfigs...)
	err = fs.WalkDir(os.DirFS(pki), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !slices.Contains(caKeys, name) {
			issued = append(issued, path.Join("pki", name))
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, name := range issued {
		if err := node.CopyIn(ctx, filepath.Join(out, name), path.Join("/etc/kubernetes", name)); err != nil {
			return err
		}
	}
	return nil
}

// issueKubeletConf stands in for TLS bootstrap, which needs a controller manager that can sign.
func (c *Cluster) issueKubeletConf(ctx context.Context, node *Node) error {
	config, err := c.initConfig(c.Node(1), statePath("ca")) // with no endpoint, the kubeconfig must name n1
	if err != nil {
		return err
	}
	kubeconfig, err := c.kubeadm(ctx, config, "kubeconfig", "user", "--org", "system:nodes",
		"--client-name", "system:node:"+node.Name)
	if err != nil {
		return err
	}
	return node.WriteFile(ctx, kubeletConf, []byte(kubeconfig), 0o600)
}

// kubeadm runs the cluster's kubeadm on the workstation, as a tool for making certificates.
func (c *Cluster) kubeadm(ctx context.Context, config []byte, args ...string) (string, error) {
	dir, err := binaries(ctx, c.Version(), c.log)
	if err != nil {
		return "", err
	}
	cmd := c.Command(ctx, filepath.Join(dir, "kubeadm"), append(args, "--config", "/dev/stdin")...)
	cmd.Stdin = bytes.NewReader(config)
	return output(cmd)
}

// linkPresent links those of the named files that from has and to lacks.
func linkPresent(from, to string, names []string) error {
	for _, name := range names {
		source, target := filepath.Join(from, name), filepath.Join(to, name)
		if !exists(source) || exists(target) {
			continue
		}
		if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
			return err
		}
		if err := os.Link(source, target); err != nil {
			return err
		}
	}
	return nil
}
