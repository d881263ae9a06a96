package sim

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	certutil "k8s.io/client-go/util/cert"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func init() {
	scripts["issue-certificates"] = issueCertificates
	scripts["issue-certificate"] = issueServingCertificate
	scripts["renew-certificates"] = renewCertificates
}

// leaves are the certificates of a control-plane node, by kubeadm's names for them.
var leaves = []string{
	"apiserver", "apiserver-kubelet-client", "front-proxy-client", "etcd-server", "etcd-peer",
	"etcd-healthcheck-client", "apiserver-etcd-client",
}

func issuerOf(leaf string) string {
	switch {
	case strings.Contains(leaf, "etcd"):
		return "etcd/ca"
	case leaf == "front-proxy-client":
		return "front-proxy-ca"
	}
	return "ca"
}

func (s setup) template(leaf string) x509.Certificate {
	switch leaf {
	case "apiserver":
		endpoint, _ := s.config.Endpoint()
		return serving("kube-apiserver", append([]string{
			s.name, "kubernetes", "kubernetes.default", "kubernetes.default.svc",
			"kubernetes.default.svc.cluster.local", "10.96.0.1", s.address, endpoint,
		}, s.config.APIServer.CertSANs...)...)
	case "etcd-server", "etcd-peer":
		added := map[string][]string{
			"etcd-server": s.config.Etcd.Local.ServerCertSANs, "etcd-peer": s.config.Etcd.Local.PeerCertSANs,
		}[leaf]
		return serving(s.name, append([]string{s.name, "localhost", s.address, "127.0.0.1", "::1"}, added...)...)
	case "apiserver-kubelet-client":
		return subject("kube-"+leaf, "kubeadm:cluster-admins")
	case "front-proxy-client":
		return subject(leaf)
	}
	return subject("kube-" + leaf)
}

// issueLeaf leaves one that exists, as kubeadm does.
func (n *Node) issueLeaf(s setup, leaf string, from time.Time) error {
	base := pkiDir + "/" + leaf
	if rest, ofEtcd := strings.CutPrefix(leaf, "etcd-"); ofEtcd {
		base = pkiDir + "/etcd/" + rest
	}
	if n.exists(base + ".crt") {
		return nil
	}
	issued, err := n.issue(s.template(leaf), issuerOf(leaf), from)
	if err == nil {
		n.write(base+".key", issued.key, 0o600)
		n.write(base+".crt", issued.certificate, 0o644)
	}
	return err
}

func (n *Node) issueKubeconfigs(s setup, from time.Time) error {
	for name, user := range map[string]x509.Certificate{
		"admin": subject("kubernetes-admin", "kubeadm:cluster-admins"), "scheduler": subject("system:kube-scheduler"),
		"controller-manager": subject("system:kube-controller-manager"),
	} {
		file, server := kubeadm.KubernetesDir+"/"+name+".conf", n.at(apiPort)
		if name == "admin" {
			server = s.config.ControlPlaneEndpoint
		}
		if n.exists(file) {
			continue
		}
		issued, err := n.issue(user, "ca", from)
		if err != nil {
			return err
		}
		n.write(file,
			kubeconfig(server,
				clientcmdapi.AuthInfo{ClientCertificateData: issued.certificate, ClientKeyData: issued.key}), 0o600)
	}
	return nil
}

// issueCertificates is pkg/join/issue.sh.
func issueCertificates(p *process) error {
	s := readSetup(must(base64.StdEncoding.DecodeString(strings.Fields(string(p.stdin))[1])))
	p.sleep(time.Second)
	var failures error
	for _, what := range p.args[1:] {
		switch {
		case what == "kubeconfig":
			failures = errors.Join(failures, p.issueKubeconfigs(s, time.Now()))
		case slices.Contains(leaves, what):
			failures = errors.Join(failures, p.issueLeaf(s, what, time.Now()))
		default:
			return p.unmodelled("issuing " + what)
		}
	}
	return failures
}

// issueServingCertificate is pkg/renewal/issue.sh.
func issueServingCertificate(p *process) error {
	issued, err := p.issue(readSetup(p.stdin).template(p.args[2]), p.args[3], time.Now())
	p.printf("%s\n%s\n",
		base64.StdEncoding.EncodeToString(issued.certificate), base64.StdEncoding.EncodeToString(issued.key))
	return err
}

// renewCertificates is pkg/renewal/renew.sh.
func renewCertificates(p *process) error {
	if p.binaryVersion(p.args[0]) == "" {
		return exitError{127, p.args[0] + ": not found"}
	}
	p.sleep(time.Second)
	for i, item := range slices.Collect(slices.Chunk(p.args[3:], 3)) {
		name, original, out := item[0], p.read(item[2]), fmt.Sprintf("%s/%d", p.args[2], i)
		renewed, key, err := p.renew(name, original)
		if err != nil {
			return fmt.Errorf("renewing %s: %w", name, err)
		}
		p.write(out, renewed, 0o600)
		if key != nil {
			p.write(out+".key", key, 0o600)
		}
	}
	return nil
}

// renew keeps a certificate's subject and names. A kubeconfig holds its own key.
func (n *Node) renew(name string, original []byte) (renewed, key []byte, err error) {
	if path.Ext(name) != ".conf" {
		issued, err := n.reissue(original, issuerOf(name))
		return issued.certificate, issued.key, err
	}
	config, err := clientcmd.Load(original)
	if err != nil {
		return nil, nil, err
	}
	user, encode := config.AuthInfos["user"], base64.StdEncoding.AppendEncode
	if user == nil {
		return nil, nil, errors.New("it has no user")
	}
	issued, err := n.reissue(user.ClientCertificateData, "ca")
	renewed = bytes.Replace(original, encode(nil, user.ClientCertificateData), encode(nil, issued.certificate), 1)
	return bytes.Replace(renewed, encode(nil, user.ClientKeyData), encode(nil, issued.key), 1), nil, err
}

func (n *Node) reissue(certificate []byte, issuer string) (credential, error) {
	chain, err := certutil.ParseCertsPEM(certificate)
	if err != nil {
		return credential{}, err
	}
	old := chain[0]
	return n.issue(x509.Certificate{
		Subject: old.Subject, DNSNames: old.DNSNames, IPAddresses: old.IPAddresses, ExtKeyUsage: old.ExtKeyUsage,
	}, issuer, time.Now())
}
