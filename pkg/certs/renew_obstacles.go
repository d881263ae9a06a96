package certs

import (
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/filter"
)

// obstacles reports what keeps a node from being renewed, and what a renewal will leave as it is.
func (j *job) obstacles(n *node) check.Findings {
	config := j.State.Config
	findings := append(check.VersionMismatch(n.Machine, n.KubeletVersion(), config.KubernetesVersion),
		expiringAuthorities(n.result.Certificates, j.now, 0)...)
	for _, problem := range n.unread {
		findings = append(findings, check.CertificateUnread.Warn(n.Name, problem,
			"look at the file, and at `kubeadm certs check-expiration` on the node")...)
	}
	external := n.certificatesOf(kindExternal)
	switch {
	case len(n.certificatesOf(kindRenewable)) == 0:
		findings = append(findings, check.ExternalCA.Block(n.Name,
			"no CA's key is on the node, so nothing can be renewed there: "+shortNames(external),
			"have the external CA issue these, put them in place, and restart the control-plane pods, "+
				"one node at a time")...)
	case len(external) > 0:
		findings = append(findings,
			check.ExternalCA.Warn(n.Name, "these are externally issued, and are not renewed: "+shortNames(external),
				"have their own CA issue new ones in time; "+
					"`kubectl cpjoin certs check` shows when they expire")...)
	}
	// The restarted kubelet and components must be able to come back.
	expired := filter.Where(n.result.Certificates, func(c Certificate) bool {
		return c.Kind != kindRenewable && j.now.After(c.NotAfter)
	})
	return append(findings, expiring(n.Name, expired, j.now, 0)...)
}
