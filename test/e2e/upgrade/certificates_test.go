//go:build e2e && linux

package upgrade

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"
)

var (
	authorities = []string{"pki/ca.crt", "pki/front-proxy-ca.crt", "pki/etcd/ca.crt"}
	leaves      = []string{
		"pki/apiserver.crt", "pki/apiserver-kubelet-client.crt", "pki/apiserver-etcd-client.crt",
		"pki/front-proxy-client.crt",
		"pki/etcd/server.crt", "pki/etcd/peer.crt", "pki/etcd/healthcheck-client.crt", "admin.conf",
		"controller-manager.conf", "scheduler.conf",
	}
	servedAt = map[string]uint16{"pki/apiserver.crt": 6443, "pki/etcd/server.crt": 2379, "pki/etcd/peer.crt": 2380}
)

// certificates are a node's, by their paths under /etc/kubernetes.
type certificates map[string]*x509.Certificate

func (r rig) kubernetesFile(t *testing.T, node int, name string) []byte {
	t.Helper()
	content, err := r.Node(node).ReadFile(t.Context(), "/etc/kubernetes/"+name)
	must(t, err)
	return content
}

func (r rig) certificates(t *testing.T, node int) certificates {
	t.Helper()
	found := certificates{}
	for _, names := range [][]string{authorities, leaves} {
		for _, name := range names {
			content := r.kubernetesFile(t, node, name)
			if strings.HasSuffix(name, ".conf") {
				config, err := clientcmd.Load(content)
				must(t, err)
				content = config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo].ClientCertificateData
			}
			chain, err := cert.ParseCertsPEM(content)
			must(t, err)
			found[name] = chain[0]
		}
	}
	return found
}

func (r rig) expectRenewed(t *testing.T, node int, before certificates) {
	t.Helper()
	after := r.certificates(t, node)
	for _, name := range authorities {
		if !after[name].Equal(before[name]) {
			t.Errorf("n%d: %s was replaced", node, name)
		}
	}
	for _, name := range leaves {
		if !after[name].NotAfter.After(before[name].NotAfter) {
			t.Errorf("n%d: %s still expires at %s", node, name, after[name].NotAfter)
		}
	}
	config := r.nodeTLS(t, node)
	for name, port := range servedAt {
		conn, err := r.Dial(t.Context(), "tcp", r.address(node, port))
		must(t, err)
		secured := tls.Client(conn, config)
		if err := secured.HandshakeContext(t.Context()); err != nil {
			t.Errorf("n%d, port %d: %v", node, port, err)
		} else if !secured.ConnectionState().PeerCertificates[0].Equal(after[name]) {
			t.Errorf("n%d does not serve its new %s on port %d", node, name, port)
		}
		secured.Close()
	}
}

// nodeTLS trusts the node's API server and etcd member, and is trusted by the latter.
func (r rig) nodeTLS(t *testing.T, node int) *tls.Config {
	t.Helper()
	pair, err := tls.X509KeyPair(r.kubernetesFile(t, node, "pki/etcd/healthcheck-client.crt"),
		r.kubernetesFile(t, node, "pki/etcd/healthcheck-client.key"))
	must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(r.kubernetesFile(t, node, "pki/ca.crt"))
	roots.AppendCertsFromPEM(r.kubernetesFile(t, node, "pki/etcd/ca.crt"))
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}, ServerName: r.Node(node).Address.String()}
}

// etcdVersion returns a function that asks the node's member what it runs, such as "3.5.21".
func (r rig) etcdVersion(t *testing.T, node int) func(context.Context) (string, error) {
	t.Helper()
	client := &http.Client{
		Transport: &http.Transport{DialContext: r.Dial, TLSClientConfig: r.nodeTLS(t, node), DisableKeepAlives: true},
	}
	return func(ctx context.Context) (string, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet,
			"https://"+r.address(node, 2379)+"/version", nil)
		if err != nil {
			return "", err
		}
		response, err := client.Do(request)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		var version struct{ EtcdServer string }
		err = json.NewDecoder(response.Body).Decode(&version)
		return version.EtcdServer, err
	}
}
