package renewal

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/retry"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

//go:embed issue.sh
var issueScript string

// ReloadTimeout allows for an API server that misses the change of its files, and reads them again within a minute.
const ReloadTimeout = 90 * time.Second

// Reissue is the issue of a serving certificate with more names. A renewal cannot add one: it copies the old names.
type Reissue struct {
	Serving
	// Old is the certificate that it replaces. Its names stay, and so does the time that it has left.
	Old    *x509.Certificate
	Config kubeadm.ClusterConfiguration
	// Kubeadm is the binary's path or name on the node, and KubeadmVersion its version.
	Kubeadm, KubeadmVersion string
}

// Obstacle says why a new certificate would end sooner than the old one, if it would.
func (r Reissue) Obstacle() error {
	_, err := withLifeLeft(r.Config, time.Until(r.Old.NotAfter), r.KubeadmVersion)
	return err
}

// Issue has kubeadm make the certificate and its key, for the old names and the configuration's. The node is unchanged.
func (r Reissue) Issue(
	ctx context.Context, on *host.Host, node kubeadm.NodeIdentity,
) (certificate, key host.File, err error) {
	// The node's own names do not belong in the cluster's configuration.
	config, err := r.WithNames(r.Config, NamesIn(r.Old))
	if err == nil {
		config, err = withLifeLeft(config, time.Until(r.Old.NotAfter), r.KubeadmVersion)
	}
	if err != nil {
		return certificate, key, err
	}
	input, err := kubeadm.InitConfig(config, node, "")
	if err != nil {
		return certificate, key, err
	}
	output, err := on.Run(ctx, host.Script{
		Name: "issue-certificate", Text: issueScript, Stdin: input, Timeout: renewTimeout,
		Args: []string{config.CertificatesDir, r.Kubeadm, r.phase, r.ca, r.leaf},
	})
	if err != nil {
		return certificate, key, err
	}
	first, second, _ := strings.Cut(string(output), "\n")
	certificatePEM, certificateErr := base64.StdEncoding.DecodeString(first)
	keyPEM, keyErr := base64.StdEncoding.DecodeString(second)
	pair, err := tls.X509KeyPair(certificatePEM, keyPEM)
	if err := errors.Join(certificateErr, keyErr, err); err != nil {
		return certificate, key, fmt.Errorf("reading what kubeadm issued: %w", err)
	}
	if lacking := r.Lacking(config, pair.Leaf); len(lacking) > 0 {
		return certificate, key, fmt.Errorf("kubeadm left the name %s out of the certificate", lacking[0])
	}
	key = host.NewFile(config.PKI(r.leaf+".key"), keyPEM, 0o600)
	return host.NewFile(r.Path(config), certificatePEM, 0o644), key, nil
}

// AwaitServed waits until the certificate's port serves all the configured names.
func (r Reissue) AwaitServed(ctx context.Context, on *host.Host, manifests staticpod.Manifests) error {
	port, found := r.PortOf(manifests)
	if !found {
		return fmt.Errorf("%s serves no TLS, so its certificate cannot be seen", r.Port)
	}
	return retry.For(ctx, ReloadTimeout, func(ctx context.Context) error {
		served, err := PresentedAt(ctx, on.Dial, port.Address)
		if err != nil {
			return fmt.Errorf("%s at %s does not answer: %w", port.Name, port.Address, err)
		}
		if lacking := r.Lacking(r.Config, served); len(lacking) > 0 {
			return fmt.Errorf("%s at %s does not serve the name %s", port.Name, port.Address, lacking[0])
		}
		return nil
	})
}

// PortOf returns where a node with those manifests serves the certificate.
func (s Serving) PortOf(manifests staticpod.Manifests) (Port, bool) {
	for _, port := range Ports(manifests) {
		if port.Name == s.Port {
			return port, true
		}
	}
	return Port{}, false
}
