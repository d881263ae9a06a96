package endpoint

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	certutil "k8s.io/client-go/util/cert"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

//go:embed issue.sh
var issueScript string

const (
	servingCert, servingKey = "apiserver.crt", "apiserver.key"
	// RSA-4096 keys take a while on a small machine.
	issueTimeout = 2 * time.Minute
	// An API server that misses the change of its files reads them again within a minute.
	reloadTimeout = 90 * time.Second
)

func namesIn(certificate *x509.Certificate) []string {
	var names []string
	for _, name := range certificate.DNSNames {
		names = append(names, canonicalHost(name))
	}
	for _, ip := range certificate.IPAddresses {
		names = append(names, canonicalHost(ip.String()))
	}
	return names
}

func (n *node) designCertificate(ctx context.Context) {
	if !n.changeable() || n.own == (Address{}) {
		return
	}
	path, wanted := n.job.State.Config.PKI(servingCert), n.job.route.to.host
	if used, _ := n.Flags(kubeadm.APIServer).Get("tls-cert-file"); used != path {
		if err := n.awaitValid(ctx, n.own, probeTimeout); err != nil {
			n.note(check.EndpointCertificate.Block(n.Name,
				fmt.Sprintf("its API server's certificate is %q, which is not kubeadm's to reissue: %v", used, err),
				"have it issued with the name "+wanted+" as well, and run this command again"))
		}
		return
	}
	certificates, err := certutil.ParseCertsPEM(n.Files[path].Data)
	if err != nil {
		n.note(check.EndpointCertificate.Block(n.Name, fmt.Sprintf("%s is missing or unreadable: %v", path, err),
			"restore it, or run `kubeadm init phase certs apiserver` there"))
		return
	}
	n.certificate = certificates[0]
	n.reissue = n.certificate.VerifyHostname(wanted) != nil
	if !n.reissue {
		return
	}
	key := n.job.State.Config.PKI("ca.key")
	switch keys, err := n.Host.List(ctx, 0, key); {
	case err != nil:
		n.note(check.EndpointCertificate.Block(n.Name, err.Error(), "see that its kubelet answers the API server"))
	case !keys.Has(key):
		n.note(check.ExternalCA.Block(n.Name,
			fmt.Sprintf("its serving certificate lacks the name %s, and without %s kubeadm cannot reissue it",
				wanted, key),
			fmt.Sprintf("have your CA issue %s for %s, put it in place, and run this command again",
				path, strings.Join(append(namesIn(n.certificate), wanted), ", "))))
	case n.Machine.KubeadmVersion == "":
		n.note(check.EndpointCertificate.Block(n.Name,
			"kubeadm is not installed, so its certificate cannot be reissued",
			"install kubeadm "+n.job.State.Config.KubernetesVersion+" on it"))
	default:
		if _, err := withLifeLeft(n.job.State.Config, time.Until(n.certificate.NotAfter),
			n.Machine.KubeadmVersion); err != nil {
			n.note(check.EndpointCertificate.Block(n.Name,
				fmt.Sprintf("its serving certificate lasts until %s, and a new one would not: %v",
					n.certificate.NotAfter.Format(time.DateOnly), err),
				fmt.Sprintf("issue %s as you did before, with the name %s as well, and run this command again",
					path, wanted)))
		}
	}
}

// reissueSteps returns the steps that replace the node's serving certificate and key. They restart nothing: an API
// server watches those files.
// The guard also covers a power cut between the two, which would keep the API server from starting.
func (n *node) reissueSteps() []operation.Step {
	reissue := n.job.NewChange(n.Node, certificateGuard)
	reissue.Effect = func(ctx context.Context) error { return n.awaitValid(ctx, n.own, reloadTimeout) }
	steps := reissue.Steps("reissue the serving certificate under a guard, and see that it is served",
		"keep the certificate, and delete the backups")
	steps[0].Do = func(ctx context.Context) error {
		certificate, key, err := n.issue(ctx)
		if err != nil {
			return err
		}
		reissue.Write = []host.File{key, certificate}
		return reissue.Make(ctx)
	}
	return steps
}

func (n *node) issue(ctx context.Context) (certificate, key host.File, err error) {
	input, err := n.issueConfig(ctx)
	if err != nil {
		return certificate, key, err
	}
	output, err := n.Host.Run(ctx, host.Script{
		Name: "issue-certificate", Text: issueScript, Args: []string{n.job.config.CertificatesDir}, Stdin: input,
		Timeout: issueTimeout,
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
	for _, name := range append(namesIn(n.certificate), n.job.route.to.host) {
		if !slices.Contains(namesIn(pair.Leaf), name) {
			return certificate, key, fmt.Errorf("kubeadm left the name %s out of the certificate", name)
		}
	}
	return host.NewFile(n.job.config.PKI(servingCert), certificatePEM, 0o644), host.NewFile(
		n.job.config.PKI(servingKey), keyPEM, 0o600), nil
}

// issueConfig returns the kubeadm configuration that issues the node's certificate.
// It adds this node's own names, which do not belong in the cluster's configuration.
func (n *node) issueConfig(ctx context.Context) ([]byte, error) {
	config, err := withNames(n.job.config, namesIn(n.certificate))
	if err == nil {
		config, err = withLifeLeft(config, time.Until(n.certificate.NotAfter), n.Machine.KubeadmVersion)
	}
	if err != nil {
		return nil, err
	}
	// Left to itself, kubeadm fails on a node with two container runtimes.
	kubelet, err := cluster.ReadKubeletSettings(ctx, n.job.Session.Client, n.Name)
	if err != nil {
		return nil, err
	}
	own, _ := n.APIEndpoint()
	return kubeadm.InitConfig(config,
		kubeadm.NodeIdentity{Name: n.Name, Endpoint: own, CRISocket: kubelet.ContainerRuntimeEndpoint}, "")
}
