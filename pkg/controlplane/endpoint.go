package controlplane

import (
	"context"
	"crypto/tls"
	"iter"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

const (
	handshakeTimeout = 5 * time.Second
	// triesPerServer makes chance alone miss one of a balancer's servers less than once in 3,000 looks.
	triesPerServer = 8
)

// ServedCertificate returns the certificate that a connection meets. It names no server, so that an API
// server with a certificate for the endpoint's name still shows the one that tells it from the others.
func ServedCertificate(ctx context.Context, dial etcd.Dialer, address string) ([]byte, error) {
	ctx, cancel := retry.Within(ctx, handshakeTimeout)
	defer cancel()
	stream, err := dial(ctx, address)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	// This only asks who answers, and sends nothing.
	conn := tls.Client(stream, &tls.Config{InsecureSkipVerify: true})
	if err := conn.HandshakeContext(ctx); err != nil {
		return nil, err
	}
	return conn.ConnectionState().PeerCertificates[0].Raw, nil
}

// Answers connects from a node to an endpoint with that many API servers, often enough to meet each that a balancer
// picks, and yields their certificates.
func Answers(ctx context.Context, from *host.Host, endpoint string, servers int) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		shifts := rand.New(rand.NewPCG(1, 1))
		for try := range triesPerServer * servers {
			// Each try is two connections to a balancer that we use too.
			// In strict turn, it could pick the same server every time.
			for range min(try/servers*servers, shifts.IntN(servers)) {
				// If this fails, so does the dial.
				_, _ = from.Run(ctx, host.Script{Name: "true", Text: `"$@"`, Args: []string{"true"}, OwnExec: true})
			}
			if !yield(ServedCertificate(ctx, from.Dial, endpoint)) || ctx.Err() != nil {
				return
			}
		}
	}
}

// EndpointAddresses lists what the endpoint's host means on any of the nodes.
func (p Peers) EndpointAddresses(endpoint string) []netip.Addr {
	name, _, _ := net.SplitHostPort(endpoint)
	if literal, err := netip.ParseAddr(name); err == nil {
		return []netip.Addr{literal}
	}
	var addresses []netip.Addr
	for _, peer := range p {
		addresses = append(addresses, peer.Machine.EndpointAddresses...)
	}
	return addresses
}

// Balanced reports an endpoint that picks among the API servers, rather than being the address of one, as a virtual
// address is.
func (p Peers) Balanced(endpoint string) bool {
	_, port, _ := net.SplitHostPort(endpoint)
	return endpoint != "" && !slices.ContainsFunc(p, func(peer *cluster.Node) bool {
		own, _ := peer.AsRun().APIEndpoint()
		return strconv.Itoa(int(own.Port())) == port &&
			slices.ContainsFunc(p.EndpointAddresses(endpoint), peer.Machine.Holds)
	})
}

// holdVirtualAddress reports an endpoint whose address one of the nodes has, besides its own.
func (p Peers) holdVirtualAddress(endpoint string) bool {
	return slices.ContainsFunc(p.EndpointAddresses(endpoint), func(address netip.Addr) bool {
		return !address.IsLoopback() && slices.ContainsFunc(p, func(peer *cluster.Node) bool {
			own, _ := peer.AsRun().APIEndpoint()
			return peer.Machine.Holds(address) && address != own.Addr()
		})
	})
}
