package renewal

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"time"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/retry"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

const (
	handshakeTimeout = 15 * time.Second
	servedTimeout    = time.Minute
)

// Port is where a component serves TLS.
type Port struct {
	Name, Address string
	// Path is the file that its flags name, if that is on the node.
	Path string
}

// PortAt is the port behind a URL, if that is one of TLS.
func PortAt(name, rawURL string) (Port, bool) {
	parsed, err := url.Parse(rawURL)
	if err != nil || parsed.Scheme != "https" {
		return Port{}, false
	}
	if parsed.Port() == "" {
		return Port{Name: name, Address: net.JoinHostPort(parsed.Hostname(), "443")}, true
	}
	return Port{Name: name, Address: parsed.Host}, true
}

// Ports lists where a node with those manifests serves TLS.
func Ports(manifests staticpod.Manifests) []Port {
	var ports []Port
	add := func(name, rawURL, component, flag string) {
		port, secured := PortAt(name, rawURL)
		if inside, set := manifests.Flags(component).Get(flag); set {
			port.Path, _ = staticpod.HostPath(manifests[component], inside)
		}
		if secured {
			ports = append(ports, port)
		}
	}
	running := &cluster.Node{Pods: manifests}
	if endpoint, found := running.APIEndpoint(); found {
		add(kubeadm.APIServer, "https://"+endpoint.String(), kubeadm.APIServer, "tls-cert-file")
	}
	if urls := running.EtcdClientURLs(); len(urls) > 0 {
		add("etcd-client", urls[len(urls)-1], kubeadm.Etcd, "cert-file")
	}
	add("etcd-peer", manifests.EtcdPeerURL(), kubeadm.Etcd, "peer-cert-file")
	return ports
}

// Verify sees that each certificate on the node is a new one, and that its ports serve those.
func (p Plan) Verify(ctx context.Context, on *host.Host, manifests staticpod.Manifests) error {
	live := map[string]string{}
	for _, file := range p.Paths() {
		live[file] = file
	}
	renewed, err := p.readRenewed(ctx, on, live)
	if err != nil {
		return err
	}
	ports := slices.DeleteFunc(Ports(manifests), func(port Port) bool { return renewed[port.Path] == nil })
	return retry.For(ctx, servedTimeout, func(ctx context.Context) error {
		for _, port := range ports {
			served, err := PresentedAt(ctx, on.Dial, port.Address)
			if err != nil {
				return fmt.Errorf("%s at %s does not answer: %w", port.Name, port.Address, err)
			}
			old := slices.IndexFunc(p.Renew, func(credential Credential) bool { return credential.Old.Equal(served) })
			if old >= 0 {
				return fmt.Errorf("%s at %s still serves the old %s", port.Name, port.Address, port.Path)
			}
		}
		return nil
	})
}

// PresentedAt returns the certificate that a port serves. It needs no credential:
// a server shows its certificate before it judges the client's.
func PresentedAt(
	ctx context.Context, dial func(context.Context, string) (net.Conn, error), address string,
) (*x509.Certificate, error) {
	ctx, cancel := retry.Within(ctx, handshakeTimeout)
	defer cancel()
	conn, err := dial(ctx, address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	var chain []*x509.Certificate
	name, _, _ := net.SplitHostPort(address)
	err = tls.Client(conn, &tls.Config{
		// An expired or foreign certificate is what we are looking for, and nothing is sent.
		ServerName: name, InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			chain = slices.Clone(state.PeerCertificates)
			return nil
		},
	}).HandshakeContext(ctx)
	if len(chain) == 0 {
		return nil, errors.Join(errors.New("it presented no certificate"), err)
	}
	return chain[0], nil
}
