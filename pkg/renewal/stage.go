package renewal

import (
	"context"
	"crypto/x509"
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	certutil "k8s.io/client-go/util/cert"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

//go:embed renew.sh
var renewScript string

// RSA-4096 keys take a while on a small machine.
const renewTimeout = 5 * time.Minute

// Staging says where and with what a plan's certificates are renewed.
type Staging struct {
	Host *host.Host
	// Kubeadm is the binary's path, and Dir a private directory, on the node.
	Kubeadm, Dir string
	Config       kubeadm.ClusterConfiguration
	Identity     kubeadm.NodeIdentity
	// Edited holds the new content of kubeconfigs that the same change edits, so that the renewal keeps those edits.
	Edited []host.File
}

// Sources maps each file that the plan replaces to the place of its renewed copy in dir.
func (p Plan) Sources(dir string) map[string]string {
	sources := map[string]string{}
	for i, credential := range p.Renew {
		sources[credential.Path] = fmt.Sprintf("%s/%d", dir, i)
		if credential.Key != "" {
			sources[credential.Key] = sources[credential.Path] + ".key"
		}
	}
	return sources
}

// Stage has kubeadm renew copies of the certificates, and checks them. The live ones are left alone.
func (p Plan) Stage(ctx context.Context, s Staging) error {
	if len(p.Renew) == 0 {
		return nil
	}
	config, err := kubeadm.InitConfig(s.Config, s.Identity, "")
	if err != nil {
		return err
	}
	sources, args := p.Sources(s.Dir), []string{s.Kubeadm, s.Config.CertificatesDir, s.Dir}
	var edited []host.File
	for _, credential := range p.Renew {
		original := credential.Path
		if index := slices.IndexFunc(s.Edited, func(file host.File) bool { return file.Path == original }); index >= 0 {
			original = sources[credential.Path] + ".edited"
			edited = append(edited, host.NewFile(original, s.Edited[index].Data, 0o600))
		}
		args = append(args, kubeadmName(s.Config, credential.slot), credential.slot, original)
	}
	if err := s.Host.Write(ctx, edited...); err != nil {
		return err
	}
	_, err = s.Host.Run(ctx, host.Script{
		Name: "renew-certificates", Text: renewScript, Args: args, Stdin: config, Timeout: renewTimeout,
	})
	if err != nil {
		return err
	}
	_, err = p.readRenewed(ctx, s.Host, sources)
	return err
}

// readRenewed returns the new certificates, by their paths. at says where each is to be found.
func (p Plan) readRenewed(
	ctx context.Context, on *host.Host, at map[string]string,
) (map[string]*x509.Certificate, error) {
	places := map[string]string{}
	for _, credential := range p.Renew {
		places[credential.Path] = at[credential.Path]
	}
	files, err := on.Read(ctx, 0, slices.Collect(maps.Values(places))...)
	if err != nil {
		return nil, err
	}
	renewed := map[string]*x509.Certificate{}
	for _, credential := range p.Renew {
		renewed[credential.Path], err = credential.successor(files, places[credential.Path])
		if err != nil {
			return nil, err
		}
	}
	return renewed, nil
}

// successor reads the certificate that is to replace this one, and fails unless it is the same party's,
// for no less time.
func (c Credential) successor(files host.Files, place string) (*x509.Certificate, error) {
	next := inKubeconfig(files, place, strings.Clone).Old
	if c.Key != "" {
		if chain, err := certutil.ParseCertsPEM(files[place].Data); err == nil {
			next = chain[0]
		}
	}
	switch {
	case next == nil || next.Equal(c.Old):
		return nil, fmt.Errorf("kubeadm has not renewed %s", c.Path)
	case next.Subject.CommonName != c.Old.Subject.CommonName:
		return nil, fmt.Errorf("kubeadm has renewed %s for %s, but it was for %s",
			c.Path, next.Subject.CommonName, c.Old.Subject.CommonName)
	case next.NotAfter.Before(c.Old.NotAfter):
		return nil, fmt.Errorf(
			"kubeadm has renewed %s only until %s, which would shorten its life; see that the node's clock is right",
			c.Path, next.NotAfter.UTC().Format(time.DateTime))
	}
	return next, nil
}
