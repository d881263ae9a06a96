package renewal

import (
	"crypto/x509"
	"maps"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/configfile"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// Serving is one of kubeadm's serving certificates, to which the ClusterConfiguration can add names.
type Serving struct {
	// Component serves it at the Port of that name.
	Component, Port string
	// phase is what `kubeadm init phase certs` calls it. leaf and ca are files below certificatesDir, less the suffix.
	phase, leaf, ca string
	// Field lists its names in the ClusterConfiguration.
	Field string
}

// APIServerCertificate is the one that clients of the API see.
var APIServerCertificate = Serving{
	Component: kubeadm.APIServer, Port: kubeadm.APIServer, phase: "apiserver", leaf: "apiserver", ca: "ca",
	Field: "apiServer.certSANs",
}

// ServingCertificates lists those of a control-plane node.
func ServingCertificates(config kubeadm.ClusterConfiguration) []Serving {
	if !config.StackedEtcd() {
		return []Serving{APIServerCertificate}
	}
	return []Serving{
		APIServerCertificate,
		{kubeadm.Etcd, "etcd-client", "etcd-server", "etcd/server", "etcd/ca", "etcd.local.serverCertSANs"},
		{kubeadm.Etcd, "etcd-peer", "etcd-peer", "etcd/peer", "etcd/ca", "etcd.local.peerCertSANs"},
	}
}

// Path is the certificate's file.
func (s Serving) Path(config kubeadm.ClusterConfiguration) string { return config.PKI(s.leaf + ".crt") }

// Signer returns the files of the CA with which kubeadm issues it.
func (s Serving) Signer(config kubeadm.ClusterConfiguration) (certificate, key string) {
	return config.PKI(s.ca + ".crt"), config.PKI(s.ca + ".key")
}

// Configured returns the names that the configuration adds to it.
func (s Serving) Configured(config kubeadm.ClusterConfiguration) []string {
	return map[string][]string{
		"apiserver": config.APIServer.CertSANs, "etcd-server": config.Etcd.Local.ServerCertSANs,
		"etcd-peer": config.Etcd.Local.PeerCertSANs,
	}[s.phase]
}

// Lacking returns the configured names for which a client would refuse the certificate.
func (s Serving) Lacking(config kubeadm.ClusterConfiguration, certificate *x509.Certificate) []string {
	return filter.Where(s.Configured(config), func(name string) bool { return !HasName(certificate, name) })
}

// WithNames adds to the configuration those of the names that it lacks.
func (s Serving) WithNames(config kubeadm.ClusterConfiguration, names []string) (kubeadm.ClusterConfiguration, error) {
	missing := map[string]bool{}
	for _, name := range names {
		missing[kubeadm.CanonicalHost(name)] = true
	}
	for _, name := range s.Configured(config) {
		delete(missing, kubeadm.CanonicalHost(name))
	}
	text, err := configfile.AppendStrings(config.Text, slices.Sorted(maps.Keys(missing)),
		strings.Split(s.Field, ".")...)
	if err != nil {
		return config, err
	}
	return kubeadm.ParseClusterConfiguration(text)
}

// NamesIn lists a certificate's host names and addresses.
func NamesIn(certificate *x509.Certificate) []string {
	var names []string
	for _, name := range certificate.DNSNames {
		names = append(names, kubeadm.CanonicalHost(name))
	}
	for _, ip := range certificate.IPAddresses {
		names = append(names, kubeadm.CanonicalHost(ip.String()))
	}
	return names
}

// HasName reports whether a certificate lists a name, which may be a wildcard, or has a wildcard for it.
func HasName(certificate *x509.Certificate, name string) bool {
	return slices.Contains(NamesIn(certificate), kubeadm.CanonicalHost(name)) || certificate.VerifyHostname(name) == nil
}
