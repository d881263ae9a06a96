package certs

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func onDisk(t *testing.T, kind kind, daysLeft int) Certificate {
	signed := sign(t, nil, daysLeft, "any")
	return Certificate{Path: "/" + string(kind), Kind: kind, NotAfter: signed.NotAfter, parsed: signed.Certificate}
}

func brief(findings check.Findings) string {
	var words []string
	for _, finding := range (check.Waivers{}).Apply(findings) {
		words = append(words, string(finding.Severity)+" "+string(finding.Check))
	}
	return strings.Join(words, ", ")
}

func TestWhatIsDue(t *testing.T) {
	for _, c := range []struct {
		kind     kind
		daysLeft int
		want     string
	}{
		{kindRenewable, 61, ""}, {kindRenewable, 59, "blocking certificate-expiry"},
		{kindExternal, -1, "blocking certificate-expiry"},
		{kindAuthority, 400, ""}, {kindAuthority, 300, "warning authority-expiry"},
		{kindAuthority, 59, "blocking authority-expiry"},
		{kindRotated, 50, ""}, {kindRotated, 20, "blocking certificate-expiry"},
		{kindNotRotated, 50, "blocking certificate-expiry"},
		{kindSelfSigned, -1, "warning certificate-expiry"},
	} {
		// Two of a kind make one finding.
		certificates := []Certificate{onDisk(t, c.kind, c.daysLeft), onDisk(t, c.kind, c.daysLeft)}
		findings := slices.Concat(expiring("n1", certificates, today, 60*day),
			expiringAuthorities(certificates, today, 60*day))
		if got := brief(findings); got != c.want || Incomplete(findings) {
			t.Errorf("%s with %d days left: %q, want %q", c.kind, c.daysLeft, got, c.want)
		}
	}
}

func TestASilentPortIsNoAnswer(t *testing.T) {
	if findings := servedOnly(NodeResult{Served: []Served{{Error: "refused"}}}, today, day); !Incomplete(findings) {
		t.Errorf("got %v", findings)
	}
	if got := brief(servedOnly(NodeResult{Served: []Served{{Name: "external-etcd", NotAfter: today}}}, today,
		day)); got != "blocking certificate-expiry" {
		t.Errorf("an external etcd's last day: %q", got)
	}
}

func TestOnlyWhatANodeCanSignIsRenewable(t *testing.T) {
	config := kubeadm.ClusterConfiguration{
		CertificatesDir: "/pki", Etcd: kubeadm.EtcdConfig{External: &kubeadm.ExternalEtcd{CertFile: "/etcd.crt"}},
	}
	files := host.Files{
		"/pki/apiserver-kubelet-client.crt": {Data: []byte("damaged")}, kubeadm.ManifestPath(kubeadm.APIServer): {},
	}
	n := &node{Node: &cluster.Node{Files: files}, keys: []string{"/pki/ca.key"}}
	for _, path := range []string{"/pki/front-proxy-client.crt", "/etcd.crt", "/custom.crt"} {
		n.Files[path] = host.NewFile(path, sign(t, nil, 9, "any").pem(), 0o600)
	}
	ca := sign(t, nil, 900, "ca")
	n.Files["/pki/ca.crt"], n.Files["/pki/apiserver.crt"] = host.File{Data: ca.pem()},
		host.File{Data: sign(t, &ca, 9, "api").pem()}
	n.designRenewal(config, today)
	n.result.Certificates, n.unread = n.inventory(config, []Served{{Path: "/custom.crt"}})
	if got := shortNames(n.certificatesOf(kindRenewable)) + "; " +
		shortNames(n.certificatesOf(
			kindExternal)); got != "/pki/apiserver.crt; /pki/front-proxy-client.crt, /etcd.crt, /custom.crt" {
		t.Errorf("renewable and external: %s", got)
	}
	unread := strings.Join(n.unread, "\n")
	if !strings.Contains(unread, "kubelet-client.crt cannot be read") ||
		!strings.Contains(unread, "/admin.conf is missing") || strings.Contains(unread, "super-admin") {
		t.Errorf("unread:\n%s", unread)
	}
}

func TestANodeIsFinishedOnceAllAreReplacedAndInUse(t *testing.T) {
	old, renewed, stale := onDisk(t, kindRenewable, 3), onDisk(t, kindRenewable, 365), onDisk(t, kindRenewable, 365)
	stale.Stale = true
	entry := journalEntry{Replacing: map[string][]string{"n1": {serial(old.parsed)}}}
	finished := func(name string, certificates ...Certificate) bool {
		n := &node{Node: &cluster.Node{Object: &corev1.Node{}}, result: NodeResult{Certificates: certificates}}
		n.Name = name
		return entry.finished(n)
	}
	if !finished("n1", renewed) || finished("n1", renewed, old) || finished("n1", stale) || finished("n2", renewed) {
		t.Error("want only a journal's node with no old and no stale certificate finished")
	}
}
