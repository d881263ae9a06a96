//go:build linux

package rescue

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const (
	// peerTimeout allows for one lost packet.
	peerTimeout      = 1200 * time.Millisecond
	announcementPath = "/cpjoin/stopped"
)

var usualPorts = []string{"2379", "6443", "10250"}

type peerState string

const (
	// peerAnswers has an etcd that runs, with a quorum or without.
	peerAnswers peerState = "answers"
	// peerUp is a machine that runs, whose etcd does not, but may at any moment.
	peerUp      peerState = "up"
	peerStopped peerState = "stopped"
	peerGone    peerState = "unreachable"
)

// peer is another etcd member, as seen from here.
type peer struct {
	Name    string    `json:"name"`
	URL     string    `json:"peerURL"`
	Learner bool      `json:"learner,omitempty"`
	State   peerState `json:"state"`
	// Node and Revision are what a stopped one has announced.
	Node     string `json:"node,omitempty"`
	Revision int64  `json:"revision,omitempty"`
	// Former means that only the snapshot lists it, so its address may be another machine's by now.
	Former bool `json:"former,omitempty"`
	// counts means that it answers, and still has this machine among its members.
	counts bool
}

// announcement is served on a stopped machine's peer port, the one port that other members are sure to reach.
// It is a format between releases.
type announcement struct {
	Node     string `json:"node"`
	Revision int64  `json:"revision"`
	// The rest is for the machine itself. It is stopped for as long as the file Until has that time of modification.
	PeerURL  string `json:"peerURL,omitempty"`
	Port     string `json:"port,omitempty"`
	Until    string `json:"until,omitempty"`
	Modified int64  `json:"modified,omitempty"`
}

func probePeers(ctx context.Context, peers []peer) []peer {
	peers = slices.Clone(peers)
	var pointers []*peer
	for i := range peers {
		pointers = append(pointers, &peers[i])
	}
	_ = await.Each(ctx, 0, pointers, func(p *peer, ctx context.Context) error {
		p.probe(ctx)
		return nil
	})
	return peers
}

// probe needs no certificate, since those may have expired. Whatever accepts and announces nothing counts as an etcd.
func (p *peer) probe(ctx context.Context) {
	p.State = peerGone
	address, err := url.Parse(p.URL)
	if err != nil {
		return
	}
	// A firewall may hide the peer port alone, so those of etcd's clients,
	// the API server and the kubelet are tried too.
	var (
		knocking sync.WaitGroup
		alive    atomic.Bool
	)
	dial := func(port string) net.Conn {
		conn, err := (&net.Dialer{Timeout: peerTimeout}).DialContext(ctx, "tcp",
			net.JoinHostPort(address.Hostname(), port))
		if err == nil || errors.Is(err, syscall.ECONNREFUSED) {
			alive.Store(true)
		}
		return conn
	}
	for _, port := range usualPorts {
		knocking.Go(func() {
			if conn := dial(port); conn != nil {
				conn.Close()
			}
		})
	}
	conn := dial(address.Port())
	if conn == nil {
		if knocking.Wait(); alive.Load() {
			p.State = peerUp
		}
		return
	}
	defer conn.Close()
	p.State = peerAnswers
	_ = conn.SetDeadline(time.Now().Add(peerTimeout))
	fmt.Fprintf(conn, "GET %s HTTP/1.0\r\n\r\n", announcementPath)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return
	}
	defer response.Body.Close()
	var said announcement
	if json.NewDecoder(response.Body).Decode(&said) == nil && said.Node != "" {
		p.State, p.Node, p.Revision = peerStopped, said.Node, said.Revision
	}
}

// askWhetherCounted asks a member that answers for its list, on the peer port, which serves without a quorum.
func (p *peer) askWhetherCounted(ctx context.Context, config kubeadm.ClusterConfiguration, ownURL string) {
	ca, _ := os.ReadFile(config.PKI("etcd/ca.crt"))
	pair, _ := tls.LoadX509KeyPair(config.PKI("etcd/peer.crt"), config.PKI("etcd/peer.key"))
	body, ok := get(ctx, p.URL+"/members", ca, pair) // without those it fails
	p.counts = ok && bytes.Contains(body, []byte(strconv.Quote(ownURL)))
}

// servesElsewhere returns the cluster's endpoint if an API server of this cluster is ready there.
func (f *facts) servesElsewhere(ctx context.Context) string {
	admin := f.kubeconfig(kubeadm.AdminKubeconfig)
	server, ca := admin.Cluster.Server, admin.Cluster.CertificateAuthorityData
	if f.source != nil && f.source.machine != nil {
		m := f.source.machine
		name, port := m.config.Endpoint()
		server = "https://" + net.JoinHostPort(cmp.Or(name, m.pki.Endpoint.Addr().String()),
			cmp.Or(port, fmt.Sprint(m.endpoint.Port())))
		ca = m.pki.Files[m.config.PKI("ca.crt")].Data
	}
	pair, _ := tls.X509KeyPair(admin.User.ClientCertificateData, admin.User.ClientKeyData) // anyone may ask, as a rule
	if _, ready := get(ctx, server+"/readyz", ca, pair); ready {
		return server
	}
	return ""
}

// get reports whether a server that the CA vouches for answers with success, and soon.
func get(ctx context.Context, address string, ca []byte, pair tls.Certificate) (body []byte, ok bool) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	config := &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	config.RootCAs.AppendCertsFromPEM(ca)
	if pair.Leaf != nil && time.Now().Before(pair.Leaf.NotAfter) {
		config.Certificates = []tls.Certificate{pair}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, false
	}
	response, err := (&http.Transport{TLSClientConfig: config, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return nil, false
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	return body, err == nil && response.StatusCode == http.StatusOK
}
