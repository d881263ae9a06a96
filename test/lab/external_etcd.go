//go:build linux

package lab

import (
	"context"
	"fmt"
	"net/netip"
	"path"
	"path/filepath"
)

// ExternalEtcdDir holds ca.crt, client.crt and client.key on n1 of a cluster with ExternalEtcd.
const ExternalEtcdDir = "/etc/kubernetes/pki/etcd-external"

func (c *Cluster) externalEtcdAddress() string {
	return netip.AddrPortFrom(c.Workstation(), 2379).String()
}

func (c *Cluster) externalEtcdConfig() string {
	return fmt.Sprintf("etcd: {external: {endpoints: [%q], caFile: %[2]s/ca.crt, certFile: %[2]s/client.crt, "+
		"keyFile: %[2]s/client.key}}",
		"https://"+c.externalEtcdAddress(), ExternalEtcdDir)
}

// startExternalEtcd runs one etcd member on the workstation, and gives the node a client certificate for it.
func (c *Cluster) startExternalEtcd(ctx context.Context, r *release, client *Node) error {
	c.log.printf("starting etcd on the workstation")
	pki := statePath("etcd", "pki")
	if err := c.issueEtcdCertificates(ctx, pki); err != nil {
		return err
	}
	url := "https://" + c.externalEtcdAddress()
	err := c.startService(ctx, "etcd", r.etcd, "--name=external", "--data-dir="+statePath("etcd", "data"),
		"--listen-client-urls="+url, "--advertise-client-urls="+url, "--listen-peer-urls=http://127.0.0.1:2380",
		"--client-cert-auth", "--trusted-ca-file="+filepath.Join(pki, "etcd/ca.crt"),
		"--cert-file="+filepath.Join(pki, "etcd/server.crt"), "--key-file="+filepath.Join(pki, "etcd/server.key"))
	if err != nil {
		return err
	}
	if err := c.placeExternalEtcdFiles(ctx, client); err != nil {
		return err
	}
	return c.awaitService(ctx, "etcd", c.externalEtcdAddress())
}

func (c *Cluster) issueEtcdCertificates(ctx context.Context, pki string) error {
	host := &Node{Name: "etcd", Address: c.Workstation()}
	var config []byte
	for kind, patch := range map[string]string{
		"InitConfiguration": "", "ClusterConfiguration": fmt.Sprintf("certificatesDir: %q", pki),
	} {
		document, err := c.configDocument(kind, host, patch)
		if err != nil {
			return err
		}
		config = append(append(config, "---\n"...), document...)
	}
	for _, certificate := range []string{"etcd-ca", "etcd-server", "apiserver-etcd-client"} {
		if _, err := c.kubeadm(ctx, config, "init", "phase", "certs", certificate); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) placeExternalEtcdFiles(ctx context.Context, node *Node) error {
	for to, from := range map[string]string{
		"ca.crt":     "etcd/ca.crt",
		"client.crt": "apiserver-etcd-client.crt",
		"client.key": "apiserver-etcd-client.key",
	} {
		if err := node.CopyIn(ctx, statePath("etcd", "pki", from), path.Join(ExternalEtcdDir, to)); err != nil {
			return err
		}
	}
	return nil
}
