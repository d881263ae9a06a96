package cluster

import (
	"bytes"
	"crypto/x509"
	"path"

	"k8s.io/client-go/util/cert"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeconfig"
)

// CertificateIn reads a file's first certificate, or a kubeconfig's client certificate. It is nil if there is none.
func CertificateIn(files host.Files, name string) (*x509.Certificate, error) {
	data := files[name].Data
	if path.Ext(name) == ".conf" || bytes.Contains(data, []byte("current-context")) {
		current, err := kubeconfig.Read(data)
		if err != nil {
			return nil, err
		}
		data = current.User.ClientCertificateData
		if len(data) == 0 {
			data = files[current.User.ClientCertificate].Data
		}
	}
	if len(data) == 0 {
		return nil, nil
	}
	certificates, err := cert.ParseCertsPEM(data)
	if err != nil {
		return nil, err
	}
	return certificates[0], nil
}
