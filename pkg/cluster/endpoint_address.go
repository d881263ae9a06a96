package cluster

import (
	"cmp"
	"net"
	"net/url"
	"strconv"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// EndpointAddress is the controlPlaneEndpoint as host:port, or "" if there is none. If that names no
// port, kubeadm used the first node's, which cluster-info shows.
func (s *State) EndpointAddress() string {
	host, port := s.Config.Endpoint()
	if host == "" {
		return ""
	}
	if published, err := url.Parse(s.ClusterInfoServer); err == nil {
		port = cmp.Or(port, published.Port())
	}
	return net.JoinHostPort(host, cmp.Or(port, strconv.Itoa(kubeadm.DefaultAPIPort)))
}
