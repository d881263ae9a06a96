package check

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	certutil "k8s.io/client-go/util/cert"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const setEndpoint = "kubectl cpjoin endpoint set"

// EndpointProblems reports a controlPlaneEndpoint that is missing, is not what joining nodes are told, or is one node.
// A name is judged by what it resolves to on the machines, which may be workers too.
func EndpointProblems(state *cluster.State, machines ...cluster.Machine) Findings {
	endpoint := state.Config.ControlPlaneEndpoint
	if endpoint == "" {
		return EndpointMissing.Block("",
			"the cluster has no controlPlaneEndpoint, so every client would stay with the first node",
			"put a load balancer, a VIP or a DNS name in front of the API server, and run `"+
				setEndpoint+" HOST:PORT`")
	}
	var findings Findings
	host, port := state.Config.Endpoint()
	published, err := url.Parse(state.ClusterInfoServer)
	if state.ClusterInfoServer != "" &&
		(err != nil || !sameHost(published.Hostname(), host) || port != "" && port != cmp.Or(published.Port(), "443")) {
		findings = EndpointMismatch.Block("",
			fmt.Sprintf("controlPlaneEndpoint is %s, but kube-public/cluster-info sends nodes to %s",
				endpoint, state.ClusterInfoServer),
			"run `"+setEndpoint+" HOST:PORT` with the right one")
	}
	return append(findings, endpointIsNode(state, machines)...)
}

// CertificateLacksName reports an API server whose certificate does not cover the endpoint's host.
func CertificateLacksName(node, endpointHost string, certificatePEM []byte) Findings {
	certificates, err := certutil.ParseCertsPEM(certificatePEM)
	if err == nil {
		err = certificates[0].VerifyHostname(endpointHost)
	}
	if err == nil || endpointHost == "" {
		return nil
	}
	return EndpointMismatch.Block(node,
		fmt.Sprintf("its serving certificate is not valid for controlPlaneEndpoint %s: %v", endpointHost, err),
		"run `"+setEndpoint+" HOST:PORT` with the right endpoint, which reissues the certificate")
}

// NamesNotInherited reports names in a peer's serving certificate that are neither the peer's own nor ones
// that kubeadm would give the joining node. Clients that use them would fail on that node.
func NamesNotInherited(
	joining string, peer cluster.Machine, certificatePEM []byte, config kubeadm.ClusterConfiguration,
) Findings {
	certificates, _ := certutil.ParseCertsPEM(certificatePEM) // ServingCertificate reports that
	if len(certificates) == 0 {
		return nil
	}
	names := UnrecordedNames(peer, certificates[0], config)
	if len(names) == 0 {
		return nil
	}
	return CertificateNames.Block(joining,
		fmt.Sprintf("%s's serving certificate also covers %s, and this node's would not",
			peer.Name, strings.Join(names, ", ")),
		fmt.Sprintf("add them to apiServer.certSANs in ConfigMap kube-system/kubeadm-config; if no client uses them, "+
			"pass --ignore-checks=%s", CertificateNames))
}

// UnrecordedNames lists the names in a machine's serving certificate that are neither its own nor in the configuration.
func UnrecordedNames(
	machine cluster.Machine, certificate *x509.Certificate, config kubeadm.ClusterConfiguration,
) []string {
	firstSubnet, _, _ := strings.Cut(config.Networking.ServiceSubnet, ",")
	services, _ := netip.ParsePrefix(strings.TrimSpace(firstSubnet))
	names := slices.DeleteFunc(slices.Clone(certificate.DNSNames), func(name string) bool {
		return name == "kubernetes" || name == "localhost" || strings.HasPrefix(name, "kubernetes.default") ||
			strings.HasPrefix(strings.ToLower(name)+".", machine.Name+".")
	})
	for _, ip := range certificate.IPAddresses {
		if address, _ := netip.AddrFromSlice(ip); !services.Contains(address.Unmap()) &&
			machine.Addresses[address.Unmap()] == "" {
			names = append(names, ip.String())
		}
	}
	endpointHost, _ := config.Endpoint()
	return slices.DeleteFunc(names, func(name string) bool {
		return sameHost(name, endpointHost) ||
			slices.ContainsFunc(config.APIServer.CertSANs, func(configured string) bool {
				return sameHost(name, configured)
			})
	})
}

func sameHost(a, b string) bool {
	first, err := netip.ParseAddr(a)
	if second, otherErr := netip.ParseAddr(b); err == nil && otherErr == nil {
		return first == second
	}
	return strings.EqualFold(a, b)
}
