package rehearse

import (
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const reissueCure = "put back the certificate and key that belong together, or issue them again: " +
	"`kubectl cpjoin certs renew`, or `kubeadm certs renew` on the node"

// podPairs names, by component, the flags of a certificate and its key,
// and the component and flag that must trust it.
var podPairs = map[string][]struct{ certificate, key, truster, authority string }{
	kubeadm.APIServer: {
		{"tls-cert-file", "tls-private-key-file", "", ""},
		{"etcd-certfile", "etcd-keyfile", kubeadm.Etcd, "trusted-ca-file"},
		{"kubelet-client-certificate", "kubelet-client-key", "", ""},
		{"proxy-client-cert-file", "proxy-client-key-file", kubeadm.APIServer, "requestheader-client-ca-file"},
	},
	kubeadm.ControllerManager: {
		{"tls-cert-file", "tls-private-key-file", "", ""},
		{"cluster-signing-cert-file", "cluster-signing-key-file", "", ""},
	},
	kubeadm.Scheduler: {{"tls-cert-file", "tls-private-key-file", "", ""}},
	kubeadm.Etcd: {
		{"cert-file", "key-file", kubeadm.APIServer, "etcd-cafile"},
		{"peer-cert-file", "peer-key-file", kubeadm.Etcd, "peer-trusted-ca-file"},
		{"peer-client-cert-file", "peer-client-key-file", kubeadm.Etcd, "peer-trusted-ca-file"},
	},
}

// file returns what a flag names, which is nothing if the component or the flag is absent.
func (c *podComponent) file(flag string) podFile {
	if c.value(flag) == "" || !c.reads(flag) {
		return podFile{}
	}
	return c.open(c.value(flag))
}

// judgeCertificates reports certificates that do not fit their keys, or that a component would not trust.
// It leaves files that are missing or unreadable to judgeFiles.
func (c *podComponent) judgeCertificates() {
	for _, pair := range podPairs[c.name] {
		certificate := c.file(pair.certificate)
		c.judgePair(certificate, c.file(pair.key))
		c.judgeTrust(certificate, c.components[pair.truster].file(pair.authority))
	}
	if c.name == kubeadm.APIServer {
		c.judgeSigningKey()
		if c.value("tls-sni-cert-key") == "" {
			// The controller manager's kubeconfig shows whom the node's clients trust.
			manager := c.components[kubeadm.ControllerManager]
			if client := manager.client(manager.value("kubeconfig")); client.local {
				c.judgeTrust(c.file("tls-cert-file"), client.authority)
			}
		}
	}
}

func (c *podComponent) judgePair(certificate, key podFile) {
	chain, err := cert.ParseCertsPEM(certificate.data)
	if err != nil {
		return
	}
	switch leaf, now := chain[0], c.facts.now(); {
	case now.After(leaf.NotAfter):
		c.block(check.StaticPodFiles,
			"renew it first: `kubectl cpjoin certs renew`, or have its CA issue it again",
			"%s would start with the certificate in %s, which expired on %s",
			c.name, certificate.path, leaf.NotAfter.Format(time.DateOnly))
	case now.Add(time.Minute).Before(leaf.NotBefore):
		c.block(check.StaticPodFiles, "set the node's clock, or issue the certificate again",
			"%s would start with the certificate in %s, which is not valid until %s",
			c.name, certificate.path, leaf.NotBefore.Format(time.RFC3339))
	}
	if _, err := keyutil.ParsePrivateKeyPEM(key.data); err != nil {
		return
	}
	if _, err := tls.X509KeyPair(certificate.data, key.data); err != nil {
		c.block(check.StaticPodFiles, reissueCure,
			"%s would not start: the key in %s does not match the certificate in %s",
			c.name, key.path, certificate.path)
	}
}

func (c *podComponent) judgeTrust(certificate, authority podFile) {
	chain, err := cert.ParseCertsPEM(certificate.data)
	roots, rootsErr := cert.NewPoolFromBytes(authority.data)
	if now := c.facts.now(); err != nil || rootsErr != nil || now.After(chain[0].NotAfter) ||
		now.Before(chain[0].NotBefore) {
		return
	}
	options := x509.VerifyOptions{
		Roots: roots, Intermediates: x509.NewCertPool(), CurrentTime: c.facts.now(),
		KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		reason, _, _ := strings.Cut(err.Error(), " (")
		c.block(check.StaticPodFiles, reissueCure,
			"%s would start with the certificate in %s, which the CA in %s does not vouch for: %s",
			c.name, certificate.path, authority.path, reason)
	}
}

// judgeSigningKey finds an API server that would refuse the tokens that it signs.
func (c *podComponent) judgeSigningKey() {
	file := c.file("service-account-signing-key-file")
	private, _ := keyutil.ParsePrivateKeyPEM(file.data) // nil if it cannot be read
	signer, readable := private.(crypto.Signer)
	if !readable {
		return
	}
	for _, input := range c.inputs() {
		if input.format != "public key" {
			continue
		}
		keys, err := keyutil.ParsePublicKeysPEM(c.open(input.path).data)
		if err != nil || slices.ContainsFunc(keys, func(key any) bool {
			public, comparable := key.(interface{ Equal(crypto.PublicKey) bool })
			return comparable && public.Equal(signer.Public())
		}) {
			return
		}
	}
	c.block(check.StaticPodFiles,
		"put back the pair that the other control-plane nodes have, or list the new public key as well",
		"%s would refuse its own tokens: the key in %s matches no --service-account-key-file", c.name, file.path)
}
