package join

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/kubeconfig"
	"github.com/cpjoin/cpjoin/pkg/rehearse"
)

// chooseAndValidateFiles picks the carried files, and validates all that the components will read. Most clusters carry
// none, so both begin at once, and the validation is repeated only if there were some.
func (c *candidate) chooseAndValidateFiles(ctx context.Context, pods []*corev1.Pod) error {
	if c.record.Committed {
		return c.chooseCarriedFiles(ctx, pods)
	}
	var (
		findings check.Findings
		group    errgroup.Group
	)
	validate := func(files map[string][]byte) (err error) {
		findings, err = rehearse.StaticPods{Host: c.Host, Next: c.planned, Files: files}.Check(ctx)
		return err
	}
	shared := c.comingFiles()
	group.Go(func() error { return validate(shared) })
	group.Go(func() error { return c.chooseCarriedFiles(ctx, pods) })
	err := group.Wait()
	if all := c.comingFiles(); err == nil && !maps.EqualFunc(all, shared, slices.Equal) {
		err = validate(all)
	}
	c.job.Report(findings, c.checkOwnCredentials())
	return err
}

// checkEncryption tries the configuration that the new nodes will get,
// which need not be the one that its peer started on.
func (j *job) checkEncryption(ctx context.Context) error {
	source := j.reachedPeers()[0]
	return j.Note(
		rehearse.StaticPods{Host: source.Host, Current: source.Manifests, Next: source.Manifests}.CheckEncryption(ctx))
}

// comingFiles maps what will be written to its content, or to nil if there is none to judge.
func (c *candidate) comingFiles() map[string][]byte {
	files := map[string][]byte{}
	for _, name := range c.config().IssuedFiles() {
		// An interrupted run's own files may be half made, or about to be put back.
		if !c.Files.Has(name) || c.resumed {
			files[name] = nil
		}
	}
	for _, file := range c.writes {
		if file.Kind == host.Directory {
			file.Path += "/"
		}
		files[file.Path] = file.Data
	}
	for _, name := range c.disputed {
		files[name] = nil
	}
	return files
}

// checkOwnCredentials judges, against the cluster, the certificates and kubeconfigs that kubeadm would find and keep.
func (c *candidate) checkOwnCredentials() check.Findings {
	if c.resumed {
		return nil
	}
	var findings check.Findings
	for _, authority := range c.config().Authorities() {
		roots, cure := x509.NewCertPool(), "move it away, with its key, so that kubeadm issues a new one"
		for _, p := range c.job.reachedPeers() {
			roots.AppendCertsFromPEM(p.Files[authority.Cert].Data)
		}
		if c.job.external(authority) {
			cure = fmt.Sprintf("have your CA issue it again, for the name %s and the address %s", c.Name, c.address())
		}
		for _, name := range authority.Issued {
			if err := c.credentialProblem(name, roots); err != nil {
				findings = append(findings, check.StaticPodFiles.Block(c.Name,
					fmt.Sprintf("it has a %s that cannot be used: %v", name, err), cure)...)
			}
		}
	}
	return findings
}

func (c *candidate) credentialProblem(name string, roots *x509.CertPool) error {
	stem := strings.TrimSuffix(name, path.Ext(name))
	certificate, key := c.Files[name].Data, c.Files[stem+".key"].Data
	switch {
	case !c.Files.Has(name):
		return nil
	case path.Ext(name) == ".key" && !c.Files.Has(stem+".crt"):
		return errors.New("its certificate is missing")
	case path.Ext(name) == ".key":
		return nil
	case path.Ext(name) == ".conf":
		current, _ := kubeconfig.Read(certificate)
		if !current.HasUser {
			return errors.New("it is no kubeconfig with a current user")
		}
		certificate, key = current.User.ClientCertificateData, current.User.ClientKeyData
		if len(certificate) == 0 || len(key) == 0 {
			return nil
		}
	}
	if _, err := tls.X509KeyPair(certificate, key); err != nil {
		return fmt.Errorf("it is no certificate with its key: %w", err)
	}
	chain, err := certutil.ParseCertsPEM(certificate)
	if err != nil {
		return err
	}
	options := x509.VerifyOptions{
		Roots: roots, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return err
	}
	for _, served := range c.servedNames(name) {
		if err := chain[0].VerifyHostname(served); served != "" && err != nil {
			return err
		}
	}
	return nil
}

// servedNames are those by which clients will call the server that has this certificate.
func (c *candidate) servedNames(certificate string) []string {
	switch certificate {
	case c.config().PKI("apiserver.crt"):
		endpointHost, _ := c.config().Endpoint()
		return []string{c.address().String(), endpointHost}
	case c.config().PKI("etcd/peer.crt"):
		return []string{kubeadm.URLHost(c.planned.EtcdPeerURL())}
	case c.config().PKI("etcd/server.crt"):
		urls, _ := c.planned.Flags(kubeadm.Etcd).Get("advertise-client-urls")
		first, _, _ := strings.Cut(urls, ",")
		return []string{kubeadm.URLHost(first)}
	}
	return nil
}
