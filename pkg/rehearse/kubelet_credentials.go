package rehearse

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeconfig"
)

const credentialsCure = "put the file back, or issue the node a new kubelet.conf " +
	"(`kubeadm kubeconfig user --org system:nodes " +
	"--client-name system:node:NAME` on a control-plane node) and restart the kubelet"

// kubeletAccess is a kubeconfig's current context.
type kubeletAccess struct {
	file    string
	cluster *clientcmdapi.Cluster
	user    *clientcmdapi.AuthInfo
}

func parseKubeletAccess(file string, files host.Files) (kubeletAccess, error) {
	if !files.Has(file) {
		return kubeletAccess{}, errors.New(file + " is missing")
	}
	current, err := kubeconfig.Read(files[file].Data)
	if err != nil {
		return kubeletAccess{}, errors.New(file + " is not a kubeconfig")
	}
	if !current.HasCluster || !current.HasUser {
		return kubeletAccess{}, errors.New(file + " has no current context with a cluster and a user")
	}
	access := kubeletAccess{file, &current.Cluster, &current.User}
	for _, name := range []*string{
		&access.cluster.CertificateAuthority, &access.user.ClientCertificate, &access.user.ClientKey,
		&access.user.TokenFile,
	} {
		*name = resolveAgainst(path.Dir(file), *name)
	}
	return access, nil
}

// loadAccess returns the kubelet's client settings, or what is wrong with them.
func (c kubeletCheck) loadAccess(ctx context.Context, s kubeletSettings) (config *rest.Config, fault, err error) {
	files, err := c.disk.read(ctx, c.Files, s.kubeconfig)
	if err != nil {
		return nil, nil, err
	}
	access, fault := parseKubeletAccess(s.kubeconfig, files)
	if fault != nil {
		return nil, fault, nil
	}
	rotated := ""
	if s.RotateCertificates {
		rotated = s.certDir + rotatedClient
	}
	files, err = c.disk.read(ctx, c.Files, rotated,
		access.cluster.CertificateAuthority, access.user.ClientCertificate, access.user.ClientKey,
		access.user.TokenFile)
	if err != nil {
		return nil, nil, err
	}
	config, fault = access.config(files, rotated, c.Node.Name, time.Now())
	return config, fault, nil
}

// config returns the kubelet's client settings, made only of data from the node.
// Nothing in a node's kubeconfig may name a file or a program on the workstation.
func (a kubeletAccess) config(files host.Files, rotated, node string, now time.Time) (*rest.Config, error) {
	var missing error
	content := func(data []byte, file string) []byte {
		if len(data) > 0 || file == "" {
			return data
		}
		if !files.Has(file) {
			missing = fmt.Errorf("%s names %s, which is missing or a link to nothing", a.file, file)
		}
		return files[file].Data
	}
	config := &rest.Config{
		Host: a.cluster.Server, BearerToken: strings.TrimSpace(string(content([]byte(a.user.Token), a.user.TokenFile))),
		TLSClientConfig: rest.TLSClientConfig{
			Insecure: a.cluster.InsecureSkipTLSVerify, ServerName: a.cluster.TLSServerName,
			CAData:   content(a.cluster.CertificateAuthorityData, a.cluster.CertificateAuthority),
			CertData: content(a.user.ClientCertificateData, a.user.ClientCertificate),
			KeyData:  content(a.user.ClientKeyData, a.user.ClientKey),
		},
	}
	if missing != nil {
		return nil, missing
	}
	if a.cluster.ProxyURL != "" {
		proxy, err := url.Parse(a.cluster.ProxyURL)
		if err != nil {
			return nil, errors.New("the proxy-url in " + a.file + " is not a URL")
		}
		config.Proxy = http.ProxyURL(proxy)
	}
	source := a.file
	// With rotation, the newest certificate wins over the one that the kubeconfig holds or names.
	if newest := leafIn(files[rotated].Data); newest != nil && now.Before(newest.NotAfter) {
		config.CertData, config.KeyData, source = files[rotated].Data, files[rotated].Data, rotated
	}
	if len(config.CertData) == 0 {
		if config.BearerToken == "" && a.user.Exec == nil && a.user.AuthProvider == nil {
			return nil, errors.New(a.file + " has no credentials")
		}
		return config, nil
	}
	pair, err := tls.X509KeyPair(config.CertData, config.KeyData)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the client certificate of %s cannot be used: %w", source, err)
	case now.After(pair.Leaf.NotAfter):
		return nil, fmt.Errorf("the client certificate of %s expired on %s",
			source, pair.Leaf.NotAfter.Format(time.DateOnly))
	case strings.HasPrefix(pair.Leaf.Subject.CommonName, "system:node:") &&
		pair.Leaf.Subject.CommonName != "system:node:"+node:
		return nil, fmt.Errorf("the client certificate of %s is another node's: %s",
			source, pair.Leaf.Subject.CommonName)
	}
	return config, nil
}
