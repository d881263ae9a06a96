package check

import (
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const (
	// A renewed certificate lasts a year, and is worth nothing once its authority has expired.
	authorityNotice = 365 * 24 * time.Hour
	leafNotice      = 90 * 24 * time.Hour
)

// expiring is a certificate or a kubeconfig, and what to do when it nears its end.
type expiring struct {
	path string
	// notice is how long before the end to warn. It is zero for what the upgrade renews.
	notice time.Duration
	cure   string
}

// CertificateExpiry blocks on certificates that have expired, and warns of those near their end that the
// upgrade will not renew. An authority whose key is not in files is external.
func CertificateExpiry(
	node string, files host.Files, config kubeadm.ClusterConfiguration, renews bool, now time.Time,
) Findings {
	var findings Findings
	for _, file := range certificateFiles(files, config, renews) {
		end, err := notAfter(files, file.path)
		date := end.UTC().Format(time.DateOnly)
		switch {
		case err != nil:
			findings = append(findings,
				CertificatesExpire.Warn(node, fmt.Sprintf("the expiry of %s cannot be read: %v", file.path, err),
					"look at it with `kubeadm certs check-expiration` on the node")...)
		case end.IsZero():
		case now.After(end):
			report := CertificatesExpire.Block
			if file.path == kubeadm.SuperAdminKubeconfig { // no component uses it
				report = CertificatesExpire.Warn
			}
			findings = append(findings, report(node, fmt.Sprintf("%s expired on %s", file.path, date), file.cure)...)
		case end.Sub(now) < file.notice:
			findings = append(findings, CertificatesExpire.Warn(node,
				fmt.Sprintf("%s expires on %s, and this upgrade does not renew it", file.path, date), file.cure)...)
		}
	}
	return findings
}

func certificateFiles(files host.Files, config kubeadm.ClusterConfiguration, renews bool) []expiring {
	list := []expiring{{kubeadm.KubeletKubeconfig, leafNotice,
		"point its client-certificate and client-key at /var/lib/kubelet/pki/kubelet-client-current.pem, " +
			"which the kubelet rotates, or issue a new one"}}
	for _, authority := range config.Authorities() {
		list = append(list, expiring{
			authority.Cert, authorityNotice, "rotate this CA by hand: kubeadm renews none",
		})
		notice, cure := leafNotice,
			"run `kubectl cpjoin certs renew` or, once that no longer works, `kubeadm certs renew all` on the node"
		if !files.Has(authority.Key) {
			cure = "have the external CA issue a new one, and restart the pods that use it"
		} else if renews {
			notice = 0
		}
		issued := authority.Issued
		if slices.Contains(issued, kubeadm.AdminKubeconfig) {
			issued = append(issued, kubeadm.SuperAdminKubeconfig)
		}
		for _, file := range issued {
			if path.Ext(file) != ".key" {
				list = append(list, expiring{file, notice, cure})
			}
		}
	}
	if external := config.Etcd.External; external != nil {
		const cure = "get a new one from whoever runs the external etcd, and restart the API server"
		list = append(list, expiring{external.CAFile, authorityNotice, cure}, expiring{
			external.CertFile, leafNotice, cure,
		})
	}
	return list
}

// notAfter returns when a file's certificate expires, or zero if it has none.
func notAfter(files host.Files, name string) (time.Time, error) {
	certificate, err := cluster.CertificateIn(files, name)
	if certificate == nil {
		return time.Time{}, err
	}
	return certificate.NotAfter, nil
}
