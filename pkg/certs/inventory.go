package certs

import (
	"fmt"
	"path"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/kubeconfig"
	"github.com/cpjoin/cpjoin/pkg/renewal"
)

const (
	kubeletPKI            = "/var/lib/kubelet/pki/"
	kubeletServingRotated = kubeletPKI + "kubelet-server-current.pem"
	kubeletServingOwn     = kubeletPKI + "kubelet.crt"
)

// kind says who renews a certificate.
type kind string

const (
	kindAuthority kind = "authority"
	// kindRenewable is signed by an authority whose key is on the node.
	kindRenewable kind = "renewable"
	kindExternal  kind = "external"
	kindRotated   kind = "rotated"
	// kindNotRotated is a kubelet's client certificate that is not the one it rotates.
	kindNotRotated kind = "not-rotated"
	kindSelfSigned kind = "self-signed"
)

// controlPlaneFiles lists what kubeadm gives a control-plane node that has those authorities' keys.
func controlPlaneFiles(config kubeadm.ClusterConfiguration, keys []string) []Certificate {
	var list []Certificate
	for _, authority := range config.Authorities() {
		list = append(list, Certificate{Path: authority.Cert, Kind: kindAuthority})
		leaf, issued := kindExternal, authority.Issued
		if slices.Contains(keys, authority.Key) {
			leaf = kindRenewable
		}
		if slices.Contains(issued, kubeadm.AdminKubeconfig) {
			issued = append(issued, kubeadm.SuperAdminKubeconfig)
		}
		for _, file := range issued {
			if path.Ext(file) != ".key" {
				list = append(list, Certificate{Path: file, Kind: leaf})
			}
		}
	}
	if external := config.Etcd.External; external != nil {
		list = append(list, Certificate{Path: external.CAFile, Kind: kindAuthority}, Certificate{
			Path: external.CertFile, Kind: kindExternal,
		})
	}
	return filter.Where(list, func(file Certificate) bool { return file.Path != "" })
}

func kubeletFiles(files host.Files) []Certificate {
	list := []Certificate{{Path: kubeadm.KubeletKubeconfig, Kind: kindNotRotated}}
	if own, _ := kubeconfig.Read(files[kubeadm.KubeletKubeconfig].Data); len(own.User.ClientCertificateData) == 0 &&
		path.Base(own.User.ClientCertificate) == "kubelet-client-current.pem" {
		list[0].Kind = kindRotated
	}
	if files.Has(kubeletServingRotated) {
		return append(list, Certificate{Path: kubeletServingRotated, Kind: kindRotated})
	} else if files.Has(kubeletServingOwn) {
		return append(list, Certificate{Path: kubeletServingOwn, Kind: kindSelfSigned})
	}
	return list
}

// inventory parses the node's certificates, and says why for each that it cannot.
func (n *node) inventory(config kubeadm.ClusterConfiguration, ports []Served) (found []Certificate, unread []string) {
	list := controlPlaneFiles(config, n.keys)
	if !n.RunsAPIServer() {
		list = filter.Where(list[:1], func(ca Certificate) bool { return n.Files.Has(ca.Path) })
	}
	for _, port := range ports {
		if port.Path != "" &&
			!slices.ContainsFunc(list, func(file Certificate) bool { return file.Path == port.Path }) {
			list = append(list, Certificate{Path: port.Path, Kind: kindExternal})
		}
	}
	if n.RunsAPIServer() {
		list = append(list, n.otherCredentials(config, list)...)
	}
	found = []Certificate{}
	for _, file := range append(list, kubeletFiles(n.Files)...) {
		parsed, err := cluster.CertificateIn(n.Files, file.Path)
		switch {
		case parsed != nil:
			file.parsed, file.Subject, file.NotAfter, file.Stale = parsed, parsed.Subject.String(), parsed.NotAfter,
				slices.Contains(n.stale, file.Path)
			file.Kind = n.trueKind(file)
			found = append(found, file)
		case err != nil:
			unread = append(unread, fmt.Sprintf("%s cannot be read: %v", file.Path, err))
		case n.Files.Has(file.Path):
			unread = append(unread, file.Path+" has no certificate")
		// Only the first node gets one, and admins are told to move it away.
		case file.Path != kubeadm.SuperAdminKubeconfig:
			unread = append(unread, file.Path+" is missing")
		}
	}
	return found, unread
}

// otherCredentials lists the certificates that flags give the components in place of kubeadm's.
func (n *node) otherCredentials(config kubeadm.ClusterConfiguration, known []Certificate) []Certificate {
	others := renewal.Credentials(config, n.Manifests, n.Files)
	for _, file := range slices.Concat(known, kubeletFiles(n.Files)) {
		parsed, _ := cluster.CertificateIn(n.Files, file.Path) // the inventory reports a damaged one
		others = slices.DeleteFunc(others, func(c renewal.Credential) bool {
			return c.Path == file.Path || c.Old.Equal(parsed)
		})
	}
	var list []Certificate
	for _, credential := range others {
		list = append(list, Certificate{Path: credential.Path, Kind: kindExternal})
	}
	return list
}

// trueKind returns who renews a certificate.
// For a component's, that goes by who has signed it, rather than by where it lies.
func (n *node) trueKind(file Certificate) kind {
	switch {
	case file.Kind != kindRenewable && file.Kind != kindExternal:
		return file.Kind
	case n.renewal.Covers(file.parsed):
		return kindRenewable
	}
	return kindExternal
}

func (n *node) certificatesOf(wanted kind) []Certificate {
	return filter.Where(n.result.Certificates, func(c Certificate) bool { return c.Kind == wanted })
}
