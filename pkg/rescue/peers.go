//go:build linux

package rescue

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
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
	// peerTimeout is how long silence must last. It allows for three lost packets, or a machine under load.
	peerTimeout      = 8 * time.Second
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
	// peerUnknown could not be asked, as when its name does not resolve.
	peerUnknown peerState = "unknown"
)

// peer is another etcd member, as seen from here.
type peer struct {
	Name    string    `json:"name"`
	URL     string    `json:"peerURL"`
	Learner bool      `json:"learner,omitempty"`
	State   peerState `json:"state"`
	// Problem says why the state is unknown.
	Problem string `json:"problem,omitempty"`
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
	p.State, p.Problem = peerGone, ""
	address, err := url.Parse(p.URL)
	if err != nil {
		p.State, p.Problem = peerUnknown, err.Error()
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// A firewall may hide the peer port alone, so those of etcd's clients,
	// the API server and the kubelet are tried too.
	var (
		knocking sync.WaitGroup
		alive    atomic.Bool
	)
	dial := func(port string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: peerTimeout}).DialContext(ctx, "tcp",
			net.JoinHostPort(address.Hostname(), port))
		if err == nil || errors.Is(err, syscall.ECONNREFUSED) {
			alive.Store(true)
		}
		return conn, err
	}
	for _, port := range usualPorts {
		knocking.Go(func() {
			if conn, err := dial(port); err == nil {
				conn.Close()
			}
		})
	}
	conn, err := dial(address.Port())
	if err != nil {
		if !alive.Load() {
			knocking.Wait()
		}
		if alive.Load() {
			p.State = peerUp
		} else if !isSilence(err) {
			p.State, p.Problem = peerUnknown, err.Error()
		}
		return
	}
	context.AfterFunc(ctx, func() { conn.Close() })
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

// isSilence reports a connection that was tried, and reached no machine.
func isSilence(err error) bool {
	if _, unresolved := errors.AsType[*net.DNSError](err); unresolved {
		return false
	}
	failure, dialed := errors.AsType[*net.OpError](err)
	return dialed && failure.Timeout() || errors.Is(err, syscall.EHOSTUNREACH) || errors.Is(err, syscall.ENETUNREACH)
}

// askWhetherCounted asks a member that answers for its list, on the peer port, which serves without a quorum.
func (p *peer) askWhetherCounted(ctx context.Context, config kubeadm.ClusterConfiguration, ownURL string) {
	if p.State != peerAnswers {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	ca, _ := os.ReadFile(config.PKI("etcd/ca.crt"))
	pair, _ := tls.LoadX509KeyPair(config.PKI("etcd/peer.crt"), config.PKI("etcd/peer.key"))
	status, body, err := get(ctx, p.URL+"/members", signedBy(ca), pair) // without those it fails
	p.counts = err == nil && status == http.StatusOK && bytes.Contains(body, []byte(strconv.Quote(ownURL)))
}

// servesElsewhere returns the cluster's endpoint if an API server of this cluster is ready there.
// The error means that this cannot be told.
func (f *facts) servesElsewhere(ctx context.Context) (string, error) {
	admin := f.kubeconfig(kubeadm.AdminKubeconfig)
	if admin.Cluster.Server == "" {
		admin = f.kubeconfig(kubeadm.SuperAdminKubeconfig)
	}
	server, ca := admin.Cluster.Server, admin.Cluster.CertificateAuthorityData
	if len(ca) == 0 {
		ca = f.files[f.config.PKI("ca.crt")].Data
	}
	if f.source != nil && f.source.machine != nil {
		m := f.source.machine
		name, port := m.config.Endpoint()
		server = "https://" + net.JoinHostPort(cmp.Or(name, m.pki.Endpoint.Addr().String()),
			cmp.Or(port, fmt.Sprint(m.endpoint.Port())))
		ca = m.pki.Files[m.config.PKI("ca.crt")].Data
	}
	if server == "" {
		return "", errors.New(kubeadm.AdminKubeconfig + " is missing, or names no server")
	}
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	pair, _ := tls.X509KeyPair(admin.User.ClientCertificateData, admin.User.ClientKeyData) // anyone may ask, as a rule
	status, _, err := get(ctx, server+"/readyz", signedBy(ca), pair)
	_, unresolved := errors.AsType[*net.DNSError](err)
	switch {
	case unresolved, errors.Is(err, errUnverified):
		return "", fmt.Errorf("%s: %w", server, err)
	case status == http.StatusUnauthorized: // not Forbidden, which a server says that has yet to read its roles
		return "", fmt.Errorf("%s does not accept the administrator's certificate", server)
	case status == http.StatusOK:
		return server, nil
	}
	return "", nil
}
