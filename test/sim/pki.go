package sim

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const year = 365 * 24 * time.Hour

// founded is half a year before a bubble's clock starts.
var founded = time.Date(1999, time.July, 1, 0, 0, 0, 0, time.UTC)

// credential is a certificate and its key, in PEM.
type credential struct{ certificate, key []byte }

var keyPairs memo[[2]string, *tls.Certificate]

// keyPair is nil unless the two belong together.
func keyPair(certificate, key []byte) *tls.Certificate {
	return keyPairs.get([2]string{string(certificate), string(key)}, func() *tls.Certificate {
		pair, err := tls.X509KeyPair(certificate, key)
		if err != nil {
			return nil
		}
		return &pair
	})
}

// sign makes a new key. With no issuer, the certificate is an authority.
func sign(template x509.Certificate, issuer *tls.Certificate, from time.Time, lasts time.Duration) credential {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template.NotBefore, template.NotAfter, template.BasicConstraintsValid = from.Add(-5*time.Minute),
		from.Add(lasts), true
	template.KeyUsage = x509.KeyUsageDigitalSignature
	if issuer == nil {
		template.IsCA, template.KeyUsage = true, template.KeyUsage|x509.KeyUsageCertSign
		issuer = &tls.Certificate{Leaf: &template, PrivateKey: key}
	}
	signed := must(x509.CreateCertificate(rand.Reader, &template, issuer.Leaf, key.Public(), issuer.PrivateKey))
	return credential{
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}),
		pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(key))}),
	}
}

var authorities memo[string, credential]

// authority is the same in every simulated cluster.
func authority(name string) credential {
	return authorities.get(name, func() credential {
		return sign(x509.Certificate{Subject: pkix.Name{CommonName: name}}, nil, founded, 10*year)
	})
}

var selfSigned = sync.OnceValue(func() *tls.Certificate {
	own := authority("localhost")
	return keyPair(own.certificate, own.key)
})

func subject(name string, groups ...string) x509.Certificate {
	return x509.Certificate{
		Subject:     pkix.Name{CommonName: name, Organization: groups},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
}

func serving(name string, hosts ...string) x509.Certificate {
	template := subject(name)
	template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	for _, host := range hosts {
		if address := net.ParseIP(host); address != nil {
			template.IPAddresses = append(template.IPAddresses, address)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return template
}

// issue signs with an authority that is on the node, such as "etcd/ca".
func (n *Node) issue(template x509.Certificate, issuer string, from time.Time) (credential, error) {
	pair := keyPair(n.read(pkiDir+"/"+issuer+".crt"), n.read(pkiDir+"/"+issuer+".key"))
	if pair == nil {
		return credential{}, errors.New("couldn't load the certificate authority " + issuer)
	}
	return sign(template, pair, from, year), nil
}

func kubeconfig(server string, user clientcmdapi.AuthInfo) []byte {
	config := clientcmdapi.NewConfig()
	config.Clusters["kubernetes"] = &clientcmdapi.Cluster{
		Server: "https://" + server, CertificateAuthorityData: authority("ca").certificate,
	}
	config.AuthInfos["user"] = &user
	config.Contexts["default"], config.CurrentContext = &clientcmdapi.Context{Cluster: "kubernetes", AuthInfo: "user"},
		"default"
	return must(clientcmd.Write(*config))
}

var servers memo[string, string]

// serverIn returns a kubeconfig's host and port, or "".
func serverIn(text []byte) string {
	return servers.get(string(text), func() (server string) {
		if config, err := clientcmd.Load(text); err == nil {
			for _, cluster := range config.Clusters {
				server = strings.TrimPrefix(cluster.Server, "https://")
			}
		}
		return server
	})
}
