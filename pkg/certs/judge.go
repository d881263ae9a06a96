package certs

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/renewal"
)

const (
	day = 24 * time.Hour
	// A renewed certificate lasts a year, and is worth nothing once its authority has expired.
	authorityNotice = 365 * day
	// A kubelet rotates a certificate by the time that this much of its life has passed, and a little more.
	rotatedBy = 0.92

	renewOwn = "`kubectl cpjoin certs renew --kubeconfig-only --write-kubeconfig FILE`"
)

var cures = map[kind]string{
	kindRenewable: "run `kubectl cpjoin certs renew`",
	kindExternal: "cpjoin cannot sign these: have their own CA issue new ones, " +
		"and restart the pods that use them",
	kindRotated: "the kubelet should have rotated it by now; look for its pending request with `kubectl get csr`, " +
		"and at rotateCertificates in its configuration",
	kindNotRotated: "on a control-plane node, `kubectl cpjoin certs renew` renews it in time; " +
		"elsewhere, point its client-certificate and client-key at " + kubeletPKI +
		"kubelet-client-current.pem, which the kubelet rotates, " +
		"or issue a new one; then restart the kubelet",
	kindSelfSigned: "nothing, unless a client verifies it; the kubelet makes a new one if it and its key are deleted " +
		"before a restart",
}

func date(t time.Time) string { return t.UTC().Format(time.DateOnly) }

func ends(end, now time.Time) string {
	if now.After(end) {
		return "expired on " + date(end)
	}
	return "expires on " + date(end)
}

// due reports a certificate that needs attention. A kubelet's may be short-lived on purpose.
func (c Certificate) due(now time.Time, notice time.Duration) bool {
	if c.Kind == kindRotated {
		return now.Sub(c.parsed.NotBefore).Seconds() > rotatedBy*c.NotAfter.Sub(c.parsed.NotBefore).Seconds()
	}
	return c.NotAfter.Sub(now) < notice
}

// expiring reports a node's certificates that end soon.
// It gives one finding for each cure, since a node's certificates tend to end together.
func expiring(node string, certificates []Certificate, now time.Time, notice time.Duration) check.Findings {
	var findings check.Findings
	for kind, cure := range cures {
		due := filter.Where(certificates, func(c Certificate) bool { return c.Kind == kind && c.due(now, notice) })
		if len(due) == 0 {
			continue
		}
		slices.SortStableFunc(due, func(a, b Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
		problem := due[0].Path + " " + ends(due[0].NotAfter, now)
		if len(due) > 1 {
			problem += fmt.Sprintf("; also due, by %s: %s", date(due[len(due)-1].NotAfter), shortNames(due[1:]))
		}
		report := check.CertificatesExpire.Block
		if kind == kindSelfSigned {
			report = check.CertificatesExpire.Warn
		}
		findings = append(findings, report(node, problem, cure)...)
	}
	return findings
}

// expiringAuthorities reports the CAs that end soon. It names no node, so that the copies on several make one finding.
func expiringAuthorities(certificates []Certificate, now time.Time, notice time.Duration) check.Findings {
	var findings check.Findings
	for _, ca := range filter.Where(certificates, func(c Certificate) bool {
		return c.Kind == kindAuthority && c.due(now, max(notice, authorityNotice))
	}) {
		report := check.AuthorityExpires.Warn
		if ca.due(now, notice) {
			report = check.AuthorityExpires.Block
		}
		findings = append(findings, report("",
			fmt.Sprintf("the CA %s %s; all that it has signed ends with it, however recently renewed",
				ca.Path, ends(ca.NotAfter, now)),
			"rotate it by hand, as in Kubernetes' guide \"Manual Rotation of CA Certificates\": "+
				"neither kubeadm nor cpjoin renews a CA")...)
	}
	return findings
}

// notInUse reports components that run on other certificates than those on disk, whose dates then mislead.
func notInUse(result NodeResult, now time.Time) check.Findings {
	var findings check.Findings
	const cure = "restart that component, as `kubectl cpjoin certs renew` would"
	for _, file := range filter.Where(result.Certificates, func(c Certificate) bool { return c.Stale }) {
		findings = append(findings, check.CertificateNotInUse.Block(result.Name,
			file.Path+" was written after its component started, which reads it only once and may still use an "+
				"older certificate", cure)...)
	}
	for _, port := range filter.Where(result.Served, func(s Served) bool { return s.Differs }) {
		findings = append(findings, check.CertificateNotInUse.Block(result.Name,
			fmt.Sprintf("%s at %s serves another certificate than %s, one that %s",
				port.Name, port.Address, port.Path, ends(port.NotAfter, now)),
			"see that the file and its key belong together, and "+cure)...)
	}
	return findings
}

// unservedNames reports the names in the ClusterConfiguration for which a client would refuse what a port serves.
func unservedNames(result NodeResult, config kubeadm.ClusterConfiguration) check.Findings {
	var findings check.Findings
	for _, serving := range renewal.ServingCertificates(config) {
		for _, port := range filter.Where(result.Served, func(s Served) bool {
			return s.Name == serving.Port && s.parsed != nil
		}) {
			if lacking := serving.Lacking(config, port.parsed); len(lacking) > 0 {
				findings = append(findings, check.CertificateNames.Block(result.Name,
					fmt.Sprintf("%s does not serve %s, from %s", port.Name, strings.Join(lacking, ", "), serving.Field),
					"run `kubectl cpjoin config apply`, which issues the certificate again")...)
			}
		}
	}
	return findings
}

// servedOnly reports the ports that gave no certificate, and the expiry of those with no file to speak for them.
func servedOnly(result NodeResult, now time.Time, notice time.Duration) check.Findings {
	var findings check.Findings
	for _, port := range result.Served {
		if port.Error != "" {
			findings = append(findings, check.CertificateUnread.Block(result.Name,
				fmt.Sprintf("what %s serves at %s is not known: %s", port.Name, port.Address, port.Error),
				"see that it runs, and that this node can reach it")...)
		} else if port.Path == "" && port.NotAfter.Sub(now) < notice {
			findings = append(findings, check.CertificatesExpire.Block("",
				fmt.Sprintf("the certificate of %s at %s %s", port.Name, port.Address, ends(port.NotAfter, now)),
				"have whoever runs that server renew it")...)
		}
	}
	return findings
}

func expiringOwn(own *x509.Certificate, now time.Time, notice time.Duration) check.Findings {
	if own == nil || own.NotAfter.Sub(now) >= notice {
		return nil
	}
	return check.CertificatesExpire.Block("",
		fmt.Sprintf("your own client certificate, of %s, %s, which locks you out",
			own.Subject.CommonName, ends(own.NotAfter, now)), "run "+renewOwn)
}

func shortNames(certificates []Certificate) string {
	var names []string
	for _, c := range certificates {
		names = append(names, shortName(c.Path))
	}
	return strings.Join(names, ", ")
}
