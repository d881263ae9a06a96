package certs

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/kubeconfig"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/renewal"
)

// RSA-4096 keys take a while on a small machine.
const issueTimeout = 2 * time.Minute

// surveyOneNode inspects a single control-plane node, for a run that needs only a signature.
// Any node can give that, however the others are.
func (r *renewRun) surveyOneNode(ctx context.Context) error {
	candidates := filter.Where(r.controlPlaneNodes(), func(n *node) bool { return n.chosen })
	if len(candidates) == 0 {
		r.Report(check.NodeUnknown.Block("", "no control-plane node is chosen to sign the certificate",
			"leave out --nodes and --selector"))
		return nil
	}
	index := slices.IndexFunc(candidates, func(n *node) bool { return n.Ready() })
	return r.inspect(ctx, candidates[max(0, index):][:1], r.read)
}

// chooseIssuer picks the node that signs the user's new certificate.
// It refuses unless the user can be given the very identity that they have.
func (r *renewRun) chooseIssuer(context.Context) error {
	if r.asked.Kubeconfig == nil {
		return nil
	}
	ca := r.State.Config.Authorities()[0]
	index := slices.IndexFunc(r.nodes, func(n *node) bool {
		return n.RunsAPIServer() && slices.Contains(n.keys, ca.Key)
	})
	if index < 0 {
		r.Report(check.ExternalCA.Block("",
			"no certificate can be signed for you, since no node that was asked has "+ca.Key,
			"get one from the external CA, and leave out --write-kubeconfig; if one node has that key, "+
				"name it in --nodes"))
		return nil
	}
	r.issuer = r.nodes[index]
	if problem := whyNotReissuable(r.options.Workstation.certificate, r.authority()); problem != "" {
		r.Report(check.KubeconfigIdentity.Block("", problem+", so a new certificate would make you another user",
			"renew your credentials where you got them, and leave out --write-kubeconfig"))
	}
	return nil
}

func (r *renewRun) authority() *x509.Certificate {
	// The error is of no use: without an authority, nobody is its user.
	ca, _ := cluster.CertificateIn(r.issuer.Files, r.State.Config.Authorities()[0].Cert)
	return ca
}

func whyNotReissuable(own, ca *x509.Certificate) string {
	switch {
	case own == nil:
		return "your kubeconfig has no client certificate, but a token or a credential plugin"
	case ca == nil || own.CheckSignatureFrom(ca) != nil:
		return "your client certificate is not signed by the cluster's CA"
	case hasUID(own):
		return "your client certificate has a UID, which kubeadm cannot write"
	}
	return ""
}

func (r *renewRun) kubeconfigStep() operation.Step {
	w, file := r.options.Workstation, r.asked.Kubeconfig
	return operation.Step{
		Description: fmt.Sprintf("have %s sign a new certificate for you, %s, and save it in %s",
			r.issuer.Name, w.certificate.Subject, file.Path),
		Do: func(ctx context.Context) error {
			user, issued, err := r.issue(ctx)
			if err != nil {
				return err
			}
			if err := w.tryOut(ctx, user); err != nil {
				return fmt.Errorf("the new certificate is not saved, since it does not work: %w", err)
			}
			if err := file.save(w, r.authority(), user); err != nil {
				return err
			}
			r.result.Kubeconfig = &ClientResult{
				Path: file.Path, Subject: issued.Subject.String(), NotAfter: issued.NotAfter,
			}
			return nil
		},
	}
}

// issue has kubeadm make a key and a certificate. They come back on standard output, and touch no disk on the node.
func (r *renewRun) issue(ctx context.Context) (*clientcmdapi.AuthInfo, *x509.Certificate, error) {
	own := r.options.Workstation.certificate
	identity, err := r.identify(ctx, r.issuer)
	if err != nil {
		return nil, nil, err
	}
	config, err := kubeadm.InitConfig(r.State.Config, identity, "")
	if err != nil {
		return nil, nil, err
	}
	output, err := r.issuer.Host.Run(ctx, host.Script{
		Name:  "issue-kubeconfig",
		Text:  `cat | kubeadm kubeconfig user --config /dev/stdin "$@"`,
		Args:  issueArgs(own, r.State.Config, time.Now()),
		Stdin: config, Timeout: issueTimeout,
	})
	if err != nil {
		return nil, nil, err
	}
	printed, _ := kubeconfig.Read(output) // it then has no certificate
	if chain, err := cert.ParseCertsPEM(printed.User.ClientCertificateData); err == nil && sameIdentity(chain[0], own) {
		return &printed.User, chain[0], nil
	}
	return nil, nil, errors.New("kubeadm has printed no kubeconfig for " + own.Subject.String())
}

func issueArgs(own *x509.Certificate, config kubeadm.ClusterConfiguration, now time.Time) []string {
	args := []string{"--client-name=" + own.Subject.CommonName}
	for _, group := range own.Subject.Organization {
		// kubeadm reads the value as CSV.
		args = append(args, `--org="`+strings.ReplaceAll(group, `"`, `""`)+`"`)
	}
	// Left alone, this command of kubeadm signs for a year, whatever the configuration says.
	// The new certificate never ends before the one that it replaces.
	return append(args,
		"--validity-period="+
			max(renewal.Validity(config), own.NotAfter.Sub(now).Truncate(time.Hour)+time.Hour).String())
}
