package endpoint

import (
	"context"
	"fmt"
	"strings"
	"time"

	certutil "k8s.io/client-go/util/cert"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/renewal"
)

const servingCert, servingKey = "apiserver.crt", "apiserver.key"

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
				path, strings.Join(append(renewal.NamesIn(n.certificate), wanted), ", "))))
	case n.Machine.KubeadmVersion == "":
		n.note(check.EndpointCertificate.Block(n.Name,
			"kubeadm is not installed, so its certificate cannot be reissued",
			"install kubeadm "+n.job.State.Config.KubernetesVersion+" on it"))
	default:
		if err := n.reissueWith(n.job.State.Config).Obstacle(); err != nil {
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
	reissue.Effect = func(ctx context.Context) error { return n.awaitValid(ctx, n.own, renewal.ReloadTimeout) }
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

func (n *node) reissueWith(config kubeadm.ClusterConfiguration) renewal.Reissue {
	return renewal.Reissue{
		Serving: renewal.APIServerCertificate, Old: n.certificate, Config: config, Kubeadm: "kubeadm",
		KubeadmVersion: n.Machine.KubeadmVersion,
	}
}

// issue relies on kubeadm to add the endpoint's name, which Effect then sees served.
func (n *node) issue(ctx context.Context) (certificate, key host.File, err error) {
	// Left to itself, kubeadm fails on a node with two container runtimes.
	kubelet, err := cluster.ReadKubeletSettings(ctx, n.job.Session.Client, n.Name)
	if err != nil {
		return certificate, key, err
	}
	own, _ := n.APIEndpoint()
	return n.reissueWith(n.job.config).Issue(ctx, n.Host,
		kubeadm.NodeIdentity{Name: n.Name, Endpoint: own, CRISocket: kubelet.ContainerRuntimeEndpoint})
}
