package certs

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"time"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	// MinLifetime is the shortest CA lifetime that leaves each step of a rotation a few seconds.
	MinLifetime = time.Minute
	// backdate allows for an API server whose clock is behind ours.
	backdate        = time.Hour
	maxLeafLifetime = 7 * 24 * time.Hour
)

// keyPair is a CA or a serving certificate.
type keyPair struct {
	tls.Certificate
	certPEM, keyPEM []byte
}

func parseKeyPair(certPEM, keyPEM []byte) (keyPair, error) {
	parsed, err := tls.X509KeyPair(certPEM, keyPEM)
	return keyPair{Certificate: parsed, certPEM: certPEM, keyPEM: keyPEM}, err
}

func (k keyPair) expiry() time.Time { return k.Leaf.NotAfter }

// lifetime is the one it was made with. Replicas agree on that even while a rollout changes the setting.
func (k keyPair) lifetime() time.Duration { return k.Leaf.NotAfter.Sub(k.Leaf.NotBefore) - backdate }

// due reports whether only a third of its life is left.
func (k keyPair) due(now time.Time) bool { return k.expiry().Sub(now) < k.lifetime()/3 }

// settleTime is how long a CA is in the caBundle before it signs, so that every API server has seen it.
func (k keyPair) settleTime() time.Duration { return min(k.lifetime()/12, 10*time.Minute) }

func newAuthority(now time.Time, lifetime time.Duration) (keyPair, error) {
	return issue(&x509.Certificate{
		Subject:               pkix.Name{CommonName: fmt.Sprintf("cpjoin-webhook-ca@%d", now.Unix())},
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.Add(lifetime),
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLenZero:        true,
	}, nil)
}

func newLeaf(now time.Time, ca keyPair, dnsName string) (keyPair, error) {
	return issue(&x509.Certificate{
		DNSNames:    []string{dnsName},
		NotBefore:   now.Add(-backdate),
		NotAfter:    now.Add(min(ca.lifetime()/2, maxLeafLifetime)),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, &ca)
}

// issue makes a key and its certificate, self-signed if ca is nil.
func issue(template *x509.Certificate, ca *keyPair) (keyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return keyPair{}, err
	}
	signer := tls.Certificate{Leaf: template, PrivateKey: key}
	if ca != nil {
		signer = ca.Certificate
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return keyPair{}, err
	}
	certPEM, err := certutil.EncodeCertificates(&x509.Certificate{Raw: der})
	if err != nil {
		return keyPair{}, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	if err != nil {
		return keyPair{}, err
	}
	return parseKeyPair(certPEM, keyPEM)
}

// authorities are the CAs in use, oldest first: one, or two during a rotation.
type authorities []keyPair

// renewed returns the CAs without those that have expired, and with a successor if the newest is due.
func (a authorities) renewed(now time.Time, lifetime time.Duration) (authorities, error) {
	var live authorities
	for _, ca := range a {
		if now.Before(ca.expiry()) {
			live = append(live, ca)
		}
	}
	if len(live) > 0 && !live[len(live)-1].due(now) {
		return live, nil
	}
	successor, err := newAuthority(now, lifetime)
	return append(live, successor), err
}

func (a authorities) bundle() []byte {
	var bundle bytes.Buffer
	for _, ca := range a {
		bundle.Write(ca.certPEM)
	}
	return bundle.Bytes()
}
