package certs

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"github.com/cpjoin/cpjoin/pkg/kubeconfig"
)

// KubeconfigFile is a kubeconfig on the workstation, which need not exist yet.
type KubeconfigFile struct {
	Path string
	// Replace gives the file a new content, whole or not at all.
	Replace func(content []byte) error
}

// Check refuses a file that a certificate cannot be added to.
func (f KubeconfigFile) Check() error {
	_, err := f.read()
	return err
}

func (f KubeconfigFile) read() (*kubeconfig.Document, error) {
	if info, err := os.Stat(f.Path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", f.Path)
	}
	text, err := os.ReadFile(f.Path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	parsed, err := kubeconfig.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s %w; name a kubeconfig, or a new file", f.Path, err)
	}
	return parsed, nil
}

// save replaces the credentials of the entries that are this user of this cluster. If there is none, it adds a context.
func (f KubeconfigFile) save(w Workstation, ca *x509.Certificate, issued *clientcmdapi.AuthInfo) error {
	file, err := f.read()
	if err != nil {
		return err
	}
	replaced := false
	for name, user := range file.Config.AuthInfos {
		if held := f.certificateOf(user); held != nil && sameIdentity(held, w.certificate) &&
			held.CheckSignatureFrom(ca) == nil {
			file.SetCredentials(name, issued)
			replaced = true
		}
	}
	if !replaced {
		if err := file.AddContext(w.context, w.cluster(), issued); err != nil {
			return err
		}
	}
	text, exact := file.Text()
	if !exact {
		return fmt.Errorf("%s is left as it was, since its YAML anchors or layout would carry the change to other "+
			"entries; name a new file", f.Path)
	}
	return f.Replace(text)
}

func (f KubeconfigFile) certificateOf(user *clientcmdapi.AuthInfo) *x509.Certificate {
	data := user.ClientCertificateData
	if path := user.ClientCertificate; len(data) == 0 && path != "" {
		if !filepath.IsAbs(path) {
			path = filepath.Join(filepath.Dir(f.Path), path)
		}
		data, _ = os.ReadFile(path) // then it is someone else's entry
	}
	if chain, err := cert.ParseCertsPEM(data); err == nil {
		return chain[0]
	}
	return nil
}
