//go:build linux

package rescue

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/snapshot/snapshottest"
)

// noSuchName is no valid name, so it fails without a query.
const noSuchName = "https://no..such:2380"

func knockOnNoOtherPort(t *testing.T) {
	ports := usualPorts
	t.Cleanup(func() { usualPorts = ports })
	usualPorts = nil
}

func expectBlocked(t *testing.T, f *facts, by check.Name, text string) {
	t.Helper()
	err := decide(f, Options{}, nil).findings.Err()
	if said := fmt.Sprint(err); !strings.Contains(said, "["+string(by)+"]") || !strings.Contains(said, text) {
		t.Errorf("got %v, want %s with %q", err, by, text)
	}
}

func TestAMemberWhoseNameDoesNotResolveIsNotDead(t *testing.T) {
	knockOnNoOtherPort(t)
	f := withoutQuorum()
	f.etcd.peers = probePeers(t.Context(), []peer{{Name: "n2", URL: noSuchName}})
	expectBlocked(t, f, check.MemberMayStart, "no such host")

	unfinished := &work{Remedy: goOnAlone, Committed: true, Peers: f.etcd.peers}
	r := &Run{host: host.Local("", false), state: state{Work: unfinished}}
	if proposal, err := r.Propose(t.Context()); err != nil || proposal.Findings.Blocking() == 0 {
		t.Errorf("an interrupted rescue goes on: %v", err)
	}

	f.stopped = &work{}
	expectBlocked(t, f, check.MemberMayStart, "no such host")
}

func TestASlowMemberIsNotDead(t *testing.T) {
	knockOnNoOtherPort(t)
	server := httptest.NewUnstartedServer(announcement{Node: "n2"})
	defer server.Close()
	// The kernel drops attempts to connect while the listener's queue is full.
	raw, err := server.Listener.(*net.TCPListener).SyscallConn()
	must(t, err)
	must(t, raw.Control(func(fd uintptr) { must(t, unix.Listen(int(fd), 0)) }))
	address := server.Listener.Addr().String()
	filler, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
	must(t, err)
	defer filler.Close()
	probed := make(chan []peer, 1)
	go func() { probed <- probePeers(t.Context(), []peer{{URL: "https://" + address}}) }()
	time.Sleep(1500 * time.Millisecond)
	server.Start()
	if got := <-probed; got[0].State != peerStopped {
		t.Errorf("got %+v", got)
	}
}

// expiredServer answers with that status, under a certificate that ended yesterday.
func expiredServer(t *testing.T, status int) (address string, ca []byte) {
	public, key, err := ed25519.GenerateKey(rand.Reader)
	must(t, err)
	now := time.Now()
	authority := &x509.Certificate{
		Subject: pkix.Name{CommonName: "ca"}, IsCA: true, BasicConstraintsValid: true,
		NotBefore: now.AddDate(-1, 0, 0), NotAfter: now.AddDate(1, 0, 0),
	}
	root, err := x509.CreateCertificate(rand.Reader, authority, authority, public, key)
	must(t, err)
	leaf, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{CommonName: "api"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: authority.NotBefore, NotAfter: now.AddDate(0, 0, -1),
	}, authority, public, key)
	must(t, err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{leaf}, PrivateKey: key}}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root})
}

func TestTheEndpointIsAskedOrSaidNotToBe(t *testing.T) {
	kubeconfig := func(server string, ca []byte) []byte {
		return fmt.Appendf(nil, `{current-context: c, contexts: [{name: c, context: {cluster: c}}],
clusters: [{name: c, cluster: {server: %q, certificate-authority-data: %q}}]}`,
			server, base64.StdEncoding.EncodeToString(ca))
	}
	ready, ca := expiredServer(t, http.StatusOK)
	for name, test := range map[string]struct {
		admin, superAdmin []byte
		blocked           check.Name
		text              string
	}{
		"expired, and ready":  {admin: kubeconfig(ready, ca), blocked: check.MemberAnswers, text: ready},
		"expired, and not":    {admin: kubeconfig(expiredServer(t, http.StatusInternalServerError))},
		"a broken admin.conf": {admin: []byte("{"), blocked: check.MemberMayStart, text: "admin.conf"},
		"super-admin.conf":    {superAdmin: kubeconfig(ready, ca), blocked: check.MemberAnswers, text: ready},
		"an unknown name":     {admin: kubeconfig(noSuchName, ca), blocked: check.MemberMayStart, text: "no such host"},
		"another CA": {
			admin: kubeconfig(ready, snapshottest.CA(t)), blocked: check.MemberMayStart, text: "not this cluster's",
		},
		"no way to sign in": {
			admin:   kubeconfig(expiredServer(t, http.StatusUnauthorized)),
			blocked: check.MemberMayStart, text: "does not accept",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := withoutQuorum(peerGone)
			f.files[kubeadm.AdminKubeconfig] = host.File{Data: test.admin}
			f.files[kubeadm.SuperAdminKubeconfig] = host.File{Data: test.superAdmin}
			f.etcd.elsewhere, f.etcd.endpointProblem = f.servesElsewhere(t.Context())
			if test.blocked == "" {
				must(t, decide(f, Options{}, nil).findings.Err())
			} else {
				expectBlocked(t, f, test.blocked, test.text)
			}
		})
	}
}
