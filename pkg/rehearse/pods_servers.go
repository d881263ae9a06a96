package rehearse

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/kubeconfig"
)

// podClient is what a kubeconfig embeds or names.
type podClient struct {
	certificate, key, authority podFile
	// server is the kubeconfig's server, or nil unless it is dialled directly.
	// local says that it is the node's own API server.
	server *url.URL
	local  bool
}

func (c *podComponent) client(name string) (client podClient) {
	if name == "" {
		return client
	}
	file := c.open(name)
	part := func(embedded []byte, named string) podFile {
		if len(embedded) > 0 || named == "" {
			return podFile{path: file.path, data: embedded}
		}
		return c.open(besideFile(name, named))
	}
	current, _ := kubeconfig.Read(file.data) // a damaged one is reported with the other files
	user := current.User
	if current.HasUser {
		client.certificate = part(user.ClientCertificateData, user.ClientCertificate)
		client.key = part(user.ClientKeyData, user.ClientKey)
	}
	cluster, api := current.Cluster, c.components[kubeadm.APIServer]
	if !current.HasCluster {
		return client
	}
	client.authority = part(cluster.CertificateAuthorityData, cluster.CertificateAuthority)
	server, err := url.Parse(cluster.Server)
	if err != nil || server.Hostname() == "" {
		return client
	}
	client.local = server.Port() == api.value("secure-port") &&
		slices.Contains([]string{api.value("advertise-address"), "127.0.0.1", "::1", "localhost"}, server.Hostname())
	proxied := slices.ContainsFunc(c.container().Env, func(v corev1.EnvVar) bool {
		return strings.EqualFold(v.Name, "https_proxy")
	})
	if cluster.ProxyURL == "" && !proxied && c.value("master") == "" {
		client.server = server
	}
	return client
}

// judgeKubeconfig reports a kubeconfig whose credentials or server would fail the component.
// It dials only the server of the controller manager or the scheduler. The API server starts without its webhooks.
func (c *podComponent) judgeKubeconfig(kubeconfig string) {
	client := c.client(kubeconfig)
	c.judgePair(client.certificate, client.key)
	switch {
	case client.local:
		c.judgeTrust(client.certificate, c.components[kubeadm.APIServer].file("client-ca-file"))
	case client.server != nil && c.name != kubeadm.APIServer && c.unreachable(client.server):
		c.block(check.StaticPodAddress, "correct the server in that file",
			"%s would not start: it cannot reach %s, the server in %s",
			c.name, client.server.Host, kubeconfig)
	}
}

// judgeEtcdServers finds an API server that would find no etcd. The node's own member is judged by itself.
func (c *podComponent) judgeEtcdServers() {
	if c.value("etcd-servers") == "" || c.value("egress-selector-config-file") != "" {
		return
	}
	var own []podListener
	if member := c.components[kubeadm.Etcd]; member != nil {
		own = member.listeners()
	}
	for text := range strings.SplitSeq(c.value("etcd-servers"), ",") {
		server, err := url.Parse(text)
		if err != nil || server.Port() == "" || strings.Contains(text, "$") ||
			slices.ContainsFunc(own, func(l podListener) bool {
				return strconv.Itoa(int(l.Port())) == server.Port() &&
					(l.Addr().IsUnspecified() || l.Addr().String() == server.Hostname())
			}) || !c.unreachable(server) {
			return
		}
	}
	c.block(check.StaticPodAddress, "correct the endpoints in the ClusterConfiguration, or open the way to them",
		"%s would not start: it can reach none of --etcd-servers=%s", c.name, c.value("etcd-servers"))
}

// unreachable reports whether the node cannot connect to a server.
// It is false on a new node, where the server may be one that starts with the component.
func (c *podComponent) unreachable(server *url.URL) bool {
	return c.Current != nil && c.facts.ask("reach", server.Hostname(), cmp.Or(server.Port(), "443")).has("unreached")
}
