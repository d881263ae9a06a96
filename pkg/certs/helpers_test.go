package certs

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"testing"
	"time"
)

var today = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

type pair struct {
	*x509.Certificate
	key ed25519.PrivateKey
}

func (p pair) pem() []byte { return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.Raw}) }

// sign makes a certificate that began a year ago and has that many days left. With no signer, it is an authority.
func sign(t *testing.T, signer *pair, daysLeft int, name string, groups ...string) pair {
	t.Helper()
	public, key, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: name, Organization: groups},
		NotBefore: today.AddDate(-1, 0, 0),
		NotAfter:  today.AddDate(0, 0, daysLeft),
		IsCA:      signer == nil, BasicConstraintsValid: true,
	}
	if signer == nil {
		signer = &pair{template, key}
	}
	raw, err := x509.CreateCertificate(rand.Reader, template, signer.Certificate, public, signer.key)
	must(t, err)
	parsed, err := x509.ParseCertificate(raw)
	must(t, err)
	return pair{parsed, key}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
