// Package renewal decides which of a control-plane node's certificates to renew, has kubeadm renew copies of them,
// and sees that the new ones are in use. Both `certs renew` and `upgrade` renew through it.
package renewal

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	certutil "k8s.io/client-go/util/cert"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// Plan is what becomes of a node's certificates. Those that no CA on the node has signed are in neither list.
type Plan struct {
	Renew []Credential
	// Outlast end later than a new certificate would, and so stay as they are.
	Outlast []Credential
}

// Node is what a plan is made from.
type Node struct {
	Config    kubeadm.ClusterConfiguration
	Manifests staticpod.Manifests
	// Files holds the CAs' certificates, and what Read has added.
	Files host.Files
	// HasKey reports whether a CA's key is on the node.
	HasKey func(path string) bool
	// Now is the time by the node's clock.
	Now time.Time
}

// Design plans the renewal of every certificate that the node uses.
func Design(node Node) Plan {
	var plan Plan
	newEnd := node.Now.Add(Validity(node.Config))
	for _, credential := range Credentials(node.Config, node.Manifests, node.Files) {
		authority, found := node.signer(credential)
		if !found {
			continue
		}
		credential.slot = slotFor(credential, authority)
		switch {
		case credential.slot == "":
		case credential.Old.NotAfter.After(newEnd):
			plan.Outlast = append(plan.Outlast, credential)
		default:
			plan.Renew = append(plan.Renew, credential)
		}
	}
	return plan
}

// signer finds the CA that has issued a certificate, if its key is there. kubeadm would sign anything with its own,
// and so replace a certificate that clients trust with one that they do not.
func (n Node) signer(credential Credential) (kubeadm.Authority, bool) {
	var signers []kubeadm.Authority
	for _, authority := range n.Config.Authorities() {
		bundle, _ := certutil.ParseCertsPEM(n.Files[authority.Cert].Data) // a CA that cannot be read has signed nothing
		signed := slices.ContainsFunc(bundle, func(ca *x509.Certificate) bool {
			return bytes.Equal(credential.Old.RawIssuer, ca.RawSubject) && credential.Old.CheckSignatureFrom(ca) == nil
		})
		if signed && n.HasKey(authority.Key) {
			signers = append(signers, authority)
		}
	}
	if len(signers) == 0 {
		return kubeadm.Authority{}, false
	}
	// One CA may serve as several.
	own := slices.IndexFunc(signers, func(authority kubeadm.Authority) bool {
		return slices.Contains(authority.Issued, credential.Path)
	})
	return signers[max(own, 0)], true
}

// slotFor returns the file of kubeadm's own as which a certificate is renewed, or "" if there is none. kubeadm keeps
// the subject, names and uses of whatever it finds in a CA's first file, or in scheduler.conf.
func slotFor(credential Credential, authority kubeadm.Authority) string {
	const anyKubeconfig = kubeadm.KubernetesDir + "/scheduler.conf"
	signsKubeconfigs := slices.Contains(authority.Issued, anyKubeconfig)
	switch {
	case credential.unrenewable:
		return ""
	case slices.Contains(authority.Issued, credential.Path),
		credential.Path == kubeadm.SuperAdminKubeconfig && signsKubeconfigs:
		return credential.Path
	case credential.Key != "":
		return authority.Issued[0]
	case signsKubeconfigs:
		return anyKubeconfig
	}
	return ""
}

// Covers reports whether a certificate is one that a CA on the node could renew.
func (p Plan) Covers(certificate *x509.Certificate) bool {
	return holds(p.Renew, certificate) || holds(p.Outlast, certificate)
}

func holds(credentials []Credential, certificate *x509.Certificate) bool {
	return slices.ContainsFunc(credentials, func(credential Credential) bool {
		return credential.Old.Equal(certificate)
	})
}

// IsKubeadms reports that `kubeadm certs renew all` would do just the same.
func (p Plan) IsKubeadms() bool {
	return len(p.Outlast) == 0 &&
		!slices.ContainsFunc(p.Renew, func(credential Credential) bool { return credential.slot != credential.Path })
}

// Paths lists the files that are replaced.
func (p Plan) Paths() []string {
	var paths []string
	for _, credential := range p.Renew {
		paths = append(paths, credential.Path)
		if credential.Key != "" {
			paths = append(paths, credential.Key)
		}
	}
	return paths
}

// Notice tells of the certificates that are left as they are.
func (p Plan) Notice(node string) check.Findings {
	if len(p.Outlast) == 0 {
		return nil
	}
	var names []string
	for _, credential := range p.Outlast {
		names = append(names, fmt.Sprintf("%s (until %s)",
			strings.TrimPrefix(credential.Path, kubeadm.KubernetesDir+"/"),
			credential.Old.NotAfter.UTC().Format(time.DateOnly)))
	}
	return check.CertificateKept.Warn(node,
		"these outlast a new certificate, and so are not renewed: "+strings.Join(names, ", "),
		"nothing; to replace them all the same, give the ClusterConfiguration a certificateValidityPeriod that is at "+
			"least as long")
}

// kubeadmName is what `kubeadm certs renew` calls one of its files.
func kubeadmName(config kubeadm.ClusterConfiguration, slot string) string {
	if path.Ext(slot) == ".conf" {
		return path.Base(slot)
	}
	inside := strings.TrimPrefix(slot, path.Clean(config.CertificatesDir)+"/")
	return strings.ReplaceAll(strings.TrimSuffix(inside, ".crt"), "/", "-")
}
