package sim

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/test/sim/api"
)

// Two load balancers lead to whichever API servers are ready. The cluster begins with the first.
const (
	Endpoint      = "192.0.2.100:6443"
	OtherEndpoint = "192.0.2.200:6443"
)

const (
	externalEtcd                                  = "192.0.2.50:2379"
	apiPort, kubeletPort, kubeletHealthPort       = 6443, 10250, 10248
	etcdClientPort, etcdPeerPort, etcdMetricsPort = 2379, 2380, 2381
	controllerManagerPort, schedulerPort          = 10257, 10259
)

// ports says which component serves each, and the flags that name its certificate and key.
var ports = map[uint16]struct{ component, certificate, key string }{
	apiPort:               {kubeadm.APIServer, "tls-cert-file", "tls-private-key-file"},
	etcdClientPort:        {kubeadm.Etcd, "cert-file", "key-file"},
	etcdPeerPort:          {kubeadm.Etcd, "peer-cert-file", "peer-key-file"},
	etcdMetricsPort:       {component: kubeadm.Etcd},
	controllerManagerPort: {component: kubeadm.ControllerManager},
	schedulerPort:         {component: kubeadm.Scheduler},
}

func isBalancer(address string) bool { return address == Endpoint || address == OtherEndpoint }

// apiServerAt returns a node whose API server would answer a request there, or nil.
func (c *Cluster) apiServerAt(address string) *Node {
	for i := range c.Nodes {
		n := c.Nodes[(i+c.turns)%len(c.Nodes)]
		if n.container(kubeadm.APIServer) != nil && (isBalancer(address) || address == n.at(apiPort)) &&
			n.healthy(kubeadm.APIServer) {
			return n
		}
	}
	return nil
}

// listener is what accepts a connection.
type listener struct {
	node *Node
	port uint16
	// container is nil unless a static pod listens.
	container *container
}

// connect returns the system's reason if nothing accepts.
func (n *Node) connect(address string) (listener, string) {
	const refused = "Connection refused"
	c := n.cluster
	if address == externalEtcd && c.topology.ExternalEtcd {
		return listener{}, ""
	}
	if isBalancer(address) {
		c.turns++
		behind := c.apiServerAt(address)
		if behind == nil {
			return listener{}, refused
		}
		address = behind.at(apiPort)
	}
	target, _ := netip.ParseAddrPort(address)
	for _, other := range c.Nodes {
		if !other.up || other.Address != target.Addr() && (other != n || !target.Addr().IsLoopback()) {
			continue
		}
		if s := other.steering(); s != nil && target.Port() == apiPort && other != n {
			peer := c.apiServerAt(s.peer)
			if peer == nil {
				return listener{}, refused
			}
			other = peer
		}
		if !other.listens(target.Port()) {
			return listener{}, refused
		}
		return listener{other, target.Port(), other.container(ports[target.Port()].component)}, ""
	}
	return listener{}, "No route to host"
}

func (n *Node) listens(port uint16) bool {
	if port == kubeletPort || port == kubeletHealthPort {
		return n.kubelet != nil && n.kubelet.serving
	}
	return n.container(ports[port].component) != nil || n.listening[n.at(port)]
}

// certificate is nil for plain HTTP. Only an API server reads its files again.
func (l listener) certificate() *tls.Certificate {
	if l.port == etcdMetricsPort || l.port == kubeletHealthPort {
		return nil
	}
	if l.container == nil || ports[l.port].certificate == "" {
		return selfSigned()
	}
	flags, loaded := l.container.pod.manifest, l.container.loaded
	certificate, key := flags.flag(ports[l.port].certificate), flags.flag(ports[l.port].key)
	if l.port == apiPort && keyPair(l.node.read(certificate), l.node.read(key)) != nil {
		loaded[certificate], loaded[key] = l.node.read(certificate), l.node.read(key)
	}
	return cmp.Or(keyPair(loaded[certificate], loaded[key]), selfSigned())
}

// serve speaks HTTP until the connection ends. It takes every client for an administrator.
func (c *Cluster) serve(conn net.Conn, at listener, certificate *tls.Certificate) {
	if certificate != nil {
		conn = tls.Server(conn, &tls.Config{
			Certificates:           []tls.Certificate{*certificate},
			SessionTicketsDisabled: true,
			CurvePreferences:       []tls.CurveID{tls.X25519},
		})
	}
	for requests := bufio.NewReader(conn); ; {
		request, err := http.ReadRequest(requests)
		if err != nil {
			return
		}
		var (
			status int
			body   []byte
		)
		c.Do(func() { status, body = at.answer(request.URL.Path) })
		reply := fmt.Appendf(nil, "HTTP/1.1 %d %s\r\nContent-Length: %d\r\n\r\n%s",
			status, http.StatusText(status), len(body), body)
		if _, err := io.Copy(conn, bytes.NewReader(reply)); err != nil {
			return
		}
	}
}

func (l listener) answer(path string) (int, []byte) {
	c := l.node.cluster
	if l.container != nil &&
		(l.node.container(l.container.pod.name()) != l.container || !l.node.healthy(l.container.pod.name())) {
		return http.StatusInternalServerError, []byte("not ready")
	}
	node, isNode := strings.CutPrefix(path, "/api/v1/nodes/")
	switch name, rest, proxied := strings.Cut(node, "/proxy/"); {
	case path == "/readyz" || path == "/livez" || path == "/healthz" || path == "/health":
		return http.StatusOK, []byte("ok")
	case isNode && proxied:
		return c.proxy(name, rest)
	case isNode && c.Node(name) != nil:
		return http.StatusOK, []byte("{}")
	case path == "/api/v1/namespaces/kube-public/configmaps/cluster-info":
		info, _ := api.Get[*corev1.ConfigMap](c.API, metav1.NamespacePublic, "cluster-info")
		return http.StatusOK, must(json.Marshal(info))
	}
	c.violate(Unmodelled, "a request from a node for %s", path)
	return http.StatusNotFound, nil
}
