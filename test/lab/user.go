//go:build linux

package lab

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"os"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// WriteUserKubeconfig writes a copy of the admin's kubeconfig with another user's client certificate, which
// lasts as long as the admin's.
func (c *Cluster) WriteUserKubeconfig(ctx context.Context, path, user, group string) error {
	credentials, err := c.issueClient(ctx, pkix.Name{CommonName: user, Organization: []string{group}})
	if err != nil {
		return fmt.Errorf("issuing a certificate for %s: %w", user, err)
	}
	config, err := clientcmd.LoadFromFile(c.Kubeconfig())
	if err != nil {
		return err
	}
	config.AuthInfos = map[string]*clientcmdapi.AuthInfo{user: credentials}
	config.Contexts[config.CurrentContext].AuthInfo = user
	return clientcmd.WriteToFile(*config, path)
}

func (c *Cluster) issueClient(ctx context.Context, subject pkix.Name) (*clientcmdapi.AuthInfo, error) {
	authority, err := c.authority(ctx)
	if err != nil {
		return nil, err
	}
	admin, err := cert.ParseCertsPEM(c.config.CertData)
	if err != nil {
		return nil, err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	signed, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: subject, NotBefore: admin[0].NotBefore, NotAfter: admin[0].NotAfter,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, authority.Leaf, key.Public(), authority.PrivateKey)
	if err != nil {
		return nil, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	return &clientcmdapi.AuthInfo{
		ClientCertificateData: pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: signed}),
		ClientKeyData:         keyPEM,
	}, err
}

// authority is the cluster's CA, whose key is on n1 or, if it is external, on the workstation.
func (c *Cluster) authority(ctx context.Context) (tls.Certificate, error) {
	var key []byte
	var err error
	if c.record.Options.ExternalCA {
		key, err = os.ReadFile(statePath("ca", "ca.key"))
	} else {
		key, err = c.Node(1).ReadFile(ctx, "/etc/kubernetes/pki/ca.key")
	}
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(c.config.CAData, key)
}
