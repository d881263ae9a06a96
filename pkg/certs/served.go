package certs

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const handshakeTimeout = 15 * time.Second

// ports lists where the node serves TLS, each with the file that its flags name, and then an external etcd's endpoints.
func (n *node) ports(config kubeadm.ClusterConfiguration) []Served {
	if !n.controlPlane {
		return nil
	}
	var ports []Served
	add := func(name, rawURL, component, flag string) {
		parsed, err := url.Parse(rawURL)
		if err != nil || parsed.Scheme != "https" {
			return
		}
		port := Served{Name: name, Address: parsed.Host}
		if parsed.Port() == "" {
			port.Address = net.JoinHostPort(parsed.Hostname(), "443")
		}
		if inside, set := n.manifests.Flags(component).Get(flag); set {
			port.Path, _ = controlplane.HostPath(n.manifests[component], inside)
		}
		ports = append(ports, port)
	}
	running := n.peer().AsRun()
	if endpoint, found := running.APIEndpoint(); found {
		add(kubeadm.APIServer, "https://"+endpoint.String(), kubeadm.APIServer, "tls-cert-file")
	}
	if urls := running.EtcdClientURLs(); len(urls) > 0 {
		add("etcd-client", urls[len(urls)-1], kubeadm.Etcd, "cert-file")
	}
	add("etcd-peer", n.manifests.EtcdPeerURL(), kubeadm.Etcd, "peer-cert-file")
	if external := config.Etcd.External; external != nil {
		for _, endpoint := range external.Endpoints {
			add("external-etcd", endpoint, "", "")
		}
	}
	return ports
}

// handshakes fills in what each port presents to the node.
func (n *node) handshakes(ctx context.Context, ports []Served) []Served {
	served := append([]Served{}, ports...)
	var group sync.WaitGroup
	for i := range served {
		group.Go(func() {
			port := &served[i]
			presented, err := presentedAt(ctx, n.host.Dial, port.Address)
			if err != nil {
				port.Error = err.Error()
				return
			}
			onDisk, _ := cluster.CertificateIn(n.files, port.Path) // the inventory reports a damaged one
			port.parsed, port.NotAfter, port.Differs = presented, presented.NotAfter, onDisk != nil && !onDisk.Equal(presented)
		})
	}
	group.Wait()
	return served
}

// presentedAt needs no credential: a server shows its certificate before it judges the client's.
func presentedAt(ctx context.Context, dial func(context.Context, string) (net.Conn, error), address string) (*x509.Certificate, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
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
