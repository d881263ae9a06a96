package cluster

import (
	"cmp"
	"net"
	"net/netip"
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

// EndpointName is the controlPlaneEndpoint's host if that is a name, and otherwise "".
func (s *State) EndpointName() string {
	host, _ := s.Config.Endpoint()
	if _, err := netip.ParseAddr(host); err == nil {
		return ""
	}
	return host
}

// OwnAddresses are those that the API gives for the node. A virtual address that it holds for now is not among them.
func (n *Node) OwnAddresses() []netip.Addr {
	var own []netip.Addr
	if endpoint, known := n.APIEndpoint(); known {
		own = append(own, endpoint.Addr())
	}
	for _, reported := range n.Object.Status.Addresses {
		if address, err := netip.ParseAddr(reported.Address); err == nil {
			own = append(own, address)
		}
	}
	return own
}
