package kubeadm

import (
	"path"
	"slices"
)

// Authority is one of the cluster's certificate authorities, by its paths on a node.
type Authority struct {
	Cert, Key string
	// Issued are the files that each control-plane node gets from this authority for itself alone.
	Issued []string
}

// Authorities lists the cluster's certificate authorities.
func (c ClusterConfiguration) Authorities() []Authority {
	authorities := []Authority{
		c.authority("ca", "apiserver", "apiserver-kubelet-client"),
		c.authority("front-proxy-ca", "front-proxy-client"),
	}
	authorities[0].Issued = append(authorities[0].Issued,
		AdminKubeconfig, KubernetesDir+"/controller-manager.conf", KubernetesDir+"/scheduler.conf")
	if c.StackedEtcd() {
		authorities = append(authorities,
			c.authority("etcd/ca", "etcd/server", "etcd/peer", "etcd/healthcheck-client", "apiserver-etcd-client"))
	}
	return authorities
}

// SharedFiles lists the keys and certificates that are the same on every control-plane node.
func (c ClusterConfiguration) SharedFiles() []string {
	files := []string{c.PKI("sa.key"), c.PKI("sa.pub")}
	for _, authority := range c.Authorities() {
		files = append(files, authority.Cert, authority.Key)
	}
	return append(files, c.ExternalEtcdFiles()...)
}

// ExternalEtcdFiles lists the API server's credentials for an external etcd.
func (c ClusterConfiguration) ExternalEtcdFiles() []string {
	external := c.Etcd.External
	if external == nil {
		return nil
	}
	return slices.DeleteFunc([]string{external.CAFile, external.CertFile, external.KeyFile},
		func(file string) bool { return file == "" })
}

// StackedEtcdClientFiles are the credentials with which a stacked etcd is asked for its health.
func (c ClusterConfiguration) StackedEtcdClientFiles() (ca, cert, key string) {
	return c.PKI("etcd/ca.crt"), c.PKI("etcd/healthcheck-client.crt"), c.PKI("etcd/healthcheck-client.key")
}

// EtcdClientFiles are the credentials with which a node reaches the cluster's etcd, stacked or external.
func (c ClusterConfiguration) EtcdClientFiles() (ca, cert, key string) {
	if external := c.Etcd.External; external != nil {
		return external.CAFile, external.CertFile, external.KeyFile
	}
	return c.StackedEtcdClientFiles()
}

// IssuedFiles lists the keys, certificates and kubeconfigs that each control-plane node has its own of.
func (c ClusterConfiguration) IssuedFiles() []string {
	var files []string
	for _, authority := range c.Authorities() {
		files = append(files, authority.Issued...)
	}
	return files
}

// PKI returns the path of a file in certificatesDir.
func (c ClusterConfiguration) PKI(name string) string { return path.Join(c.CertificatesDir, name) }

func (c ClusterConfiguration) authority(name string, leaves ...string) Authority {
	authority := Authority{Cert: c.PKI(name + ".crt"), Key: c.PKI(name + ".key")}
	for _, leaf := range leaves {
		authority.Issued = append(authority.Issued, c.PKI(leaf+".crt"), c.PKI(leaf+".key"))
	}
	return authority
}
