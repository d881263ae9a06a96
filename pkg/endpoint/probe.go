package endpoint

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

const (
	// Every API server's certificate has this name. A kubelet's, which the same CA may have signed, does not.
	apiServerName   = "kubernetes.default"
	clusterInfoPath = "/api/v1/namespaces/" + metav1.NamespacePublic + "/configmaps/" + clusterInfoName
	probeTimeout    = 10 * time.Second
	probeAttempts   = 3
	maxAnswerSize   = 2 << 20
)

var errForeign = errors.New("what answers is not an API server of this cluster")

// prober proves that an address leads to this cluster. It sends no credential.
type prober struct {
	dial           func(ctx context.Context, address string) (net.Conn, error)
	authority      *x509.CertPool
	clusterInfoUID types.UID
}

// probe connects to an address, and returns the certificate served there if it is this cluster's.
// It asks for serverName, which a balancer may route by, but the certificate need not have that name.
func (p prober) probe(ctx context.Context, address Address, serverName string) (*x509.Certificate, error) {
	ctx, cancel := retry.Within(ctx, probeTimeout)
	defer cancel()
	raw, err := p.dial(ctx, address.String())
	if err != nil {
		return nil, err
	}
	defer raw.Close()
	defer context.AfterFunc(ctx, func() { raw.Close() })()
	// VerifyConnection takes the place of the usual check, which would want serverName.
	conn := tls.Client(raw, &tls.Config{ServerName: serverName, InsecureSkipVerify: true, VerifyConnection: p.verify})
	if err := conn.HandshakeContext(ctx); err != nil {
		return nil, fmt.Errorf("TLS with %s: %w", address, err)
	}
	return conn.ConnectionState().PeerCertificates[0], p.compareClusterInfo(conn, address)
}

func (p prober) verify(state tls.ConnectionState) error {
	options := x509.VerifyOptions{Roots: p.authority, Intermediates: x509.NewCertPool(), DNSName: apiServerName}
	for _, intermediate := range state.PeerCertificates[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := state.PeerCertificates[0].Verify(options); err != nil {
		return fmt.Errorf("%w: %w", errForeign, err)
	}
	return nil
}

// compareClusterInfo tells apart clusters that share a CA. Where anonymous requests are refused, the CA has to do.
func (p prober) compareClusterInfo(conn net.Conn, address Address) error {
	request, err := http.NewRequest(http.MethodGet, address.URL()+clusterInfoPath, nil)
	if err != nil {
		return err
	}
	if err := request.Write(conn); err != nil {
		return fmt.Errorf("asking %s: %w", address, err)
	}
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxAnswerSize)), request)
	if err != nil {
		return fmt.Errorf("no answer from %s: %w", address, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil
	}
	var info metav1.PartialObjectMetadata
	if err := json.NewDecoder(response.Body).Decode(&info); err != nil {
		return fmt.Errorf("reading the answer from %s: %w", address, err)
	}
	if info.UID != p.clusterInfoUID {
		return fmt.Errorf("%w: it has the same CA, but another cluster-info", errForeign)
	}
	return nil
}

func (n *node) probe(ctx context.Context, address Address) (*x509.Certificate, error) {
	return prober{dial: n.Host.Dial, authority: n.job.authority, clusterInfoUID: n.job.clusterInfoUID}.probe(ctx,
		address, n.job.route.to.host)
}

// tryEndpoint reports a node from which the new endpoint does not lead to this cluster.
// It tries more than once, since an exec can be cut for reasons of its own.
func (n *node) tryEndpoint(ctx context.Context) {
	if !n.changeable() {
		return
	}
	attempts := 0
	err := retry.Until(ctx, func(ctx context.Context) error {
		_, err := n.probe(ctx, n.job.route.to)
		attempts++
		if attempts == probeAttempts || errors.Is(err, errForeign) {
			return retry.Permanent(err)
		}
		return err
	})
	if err != nil {
		n.note(check.EndpointUnreachable.Block(n.Name,
			fmt.Sprintf("%s does not lead to this cluster: %v", n.job.route.to, err),
			"make it resolve on this node, and pass TCP through to the API servers without ending TLS"))
	}
}

// awaitValid waits until a client on this node, which expects the new endpoint's name,
// would accept what answers at an address.
func (n *node) awaitValid(ctx context.Context, address Address, limit time.Duration) error {
	return retry.For(ctx, limit, func(ctx context.Context) error {
		served, err := n.probe(ctx, address)
		if err != nil {
			return err
		}
		return served.VerifyHostname(n.job.route.to.host)
	})
}
