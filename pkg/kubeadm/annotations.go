package kubeadm

import (
	"fmt"
	"net/netip"
	"net/url"
	"strings"
)

// Annotations that kubeadm writes and reads.
const (
	APIEndpointAnnotation = "kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint"
	EtcdURLAnnotation     = "kubeadm.kubernetes.io/etcd.advertise-client-urls"
	CRISocketAnnotation   = "kubeadm.alpha.kubernetes.io/cri-socket"
)

// CRISocketMarker is set on a Node by whatever has seen KubeletInstanceConfig on it, and has seen that its
// kubeadm reads that file. Its value is the version of that claim.
const (
	CRISocketMarker   = "cpjoin.github.io/cri-socket-migrated"
	CRISocketMarkerV1 = "v1"
)

// ParseAPIEndpoint reads an APIEndpointAnnotation as strictly as kubeadm does.
func ParseAPIEndpoint(value string) (netip.AddrPort, error) {
	endpoint, err := netip.ParseAddrPort(value)
	if err != nil || endpoint.Port() == 0 || endpoint.Addr().Zone() != "" {
		return netip.AddrPort{}, fmt.Errorf(
			"%q is not an IP address and port, such as 10.0.0.1:6443 or [2001:db8::1]:6443", value)
	}
	return endpoint, nil
}

// URLHost returns the host of a URL without its port or brackets, or "" if it has none.
func URLHost(rawURL string) string {
	parsed, err := url.Parse(rawURL)
	if err != nil {
		return ""
	}
	return parsed.Hostname()
}

// CanonicalHost spells a host name or an address in the one way by which two can be compared.
func CanonicalHost(host string) string {
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.Unmap().String()
	}
	return strings.ToLower(host)
}
