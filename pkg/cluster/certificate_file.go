package cluster

import (
	"bytes"
	"crypto/x509"
	"errors"
	"path"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"

	"github.com/cpjoin/cpjoin/pkg/host"
)

// CertificateIn reads a file's first certificate, or a kubeconfig's client certificate. It is nil if there is none.
func CertificateIn(files host.Files, name string) (*x509.Certificate, error) {
	data := files[name].Data
	if path.Ext(name) == ".conf" || bytes.Contains(data, []byte("current-context")) {
		embedded, file, err := ClientCertificate(data)
		if err != nil {
			return nil, err
		}
		data = embedded
		if len(data) == 0 {
			data = files[file].Data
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

// ClientCertificate returns the certificate that a kubeconfig's current user embeds, or the file that it names.
func ClientCertificate(kubeconfig []byte) (embedded []byte, file string, err error) {
	config, err := clientcmd.Load(kubeconfig)
	if err != nil {
		// The parser's message may quote a key.
		return nil, "", errors.New("it is not a kubeconfig")
	}
	current := config.Contexts[config.CurrentContext]
	if current == nil || config.AuthInfos[current.AuthInfo] == nil {
		return nil, "", nil
	}
	user := config.AuthInfos[current.AuthInfo]
	return user.ClientCertificateData, user.ClientCertificate, nil
}
