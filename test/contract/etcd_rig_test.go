package contract

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/cpjoin/cpjoin/pkg/etcd"
	simetcd "github.com/cpjoin/cpjoin/test/sim/etcd"
)

const oldEtcd, newEtcd = "3.5.32", "3.6.5"

// etcdMachines run members that are numbered from 1. Only these calls differ between the model and the real thing.
type etcdMachines interface {
	peerURL(n int) string
	clientURL(n int) string
	bootstrap(members int, version string)
	// start is given the members of its --initial-cluster, and whether its --initial-cluster-state is existing.
	start(n int, version string, cluster []int, existing bool)
	kill(n int)
	wipe(n int)
	running(n int) bool
	raiseAlarm(n int, id uint64)
	clusterVersion(n int) string
	connector() etcd.Connector
}

// etcdRig is one case of the contract on one cluster.
type etcdRig struct {
	*testing.T
	etcdMachines
	version     string
	credentials etcd.Credentials
	conns       map[int]etcd.Conn
}

func TestSimulatedEtcd(t *testing.T) {
	for name, test := range etcdContract {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				test(newEtcdRig(t, oldEtcd, func(etcd.Credentials) etcdMachines {
					return &simulatedEtcd{Cluster: simetcd.New()}
				}))
			})
		})
	}
}

func newEtcdRig(t *testing.T, version string, machines func(etcd.Credentials) etcdMachines) etcdRig {
	credentials, err := simetcd.Credentials()
	if err != nil {
		t.Fatal(err)
	}
	return etcdRig{
		T: t, etcdMachines: machines(credentials), version: version, credentials: credentials,
		conns: map[int]etcd.Conn{},
	}
}

// dial is called only for a real etcd, which is on loopback.
func (r etcdRig) dial(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

func (r etcdRig) at(n int) etcd.Conn {
	if r.conns[n] == nil {
		conn, err := r.connector()(r.clientURL(n), etcdTLS(r.credentials), r.dial)
		r.gives(err, nil)
		r.Cleanup(conn.Close)
		r.conns[n] = conn
	}
	return r.conns[n]
}

// within is the context of one call.
func (r etcdRig) within(limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(r.Context(), limit)
	r.Cleanup(cancel)
	return ctx
}

func (r etcdRig) ctx() context.Context { return r.within(20 * time.Second) }

// gives compares words, since etcd's client does not turn all refusals into its own type.
func (r etcdRig) gives(got, want error) {
	r.Helper()
	if (got == nil) != (want == nil) || got != nil && !strings.HasSuffix(got.Error(), want.Error()) {
		r.Fatalf("got %v, want %v", got, want)
	}
}

func (r etcdRig) eventually(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("it never came true that %s", what)
		}
	}
}

func (r etcdRig) reads(n int) bool { return r.at(n).Read(r.within(2*time.Second)) == nil }

func (r etcdRig) awaitReads(members ...int) {
	r.Helper()
	for _, n := range members {
		r.eventually(fmt.Sprintf("n%d reads", n), func() bool { return r.reads(n) })
	}
}

func (r etcdRig) awaitExit(n int) {
	r.Helper()
	r.eventually(fmt.Sprintf("n%d exits", n), func() bool { return !r.running(n) })
}

func (r etcdRig) status(n int) *etcdserverpb.StatusResponse {
	r.Helper()
	status, err := r.at(n).Status(r.ctx())
	r.gives(err, nil)
	return status
}

func (r etcdRig) member(n int) *etcdserverpb.Member {
	r.Helper()
	members, err := r.at(1).Members(r.ctx())
	index := slices.IndexFunc(members, func(m *etcdserverpb.Member) bool { return m.PeerURLs[0] == r.peerURL(n) })
	if index < 0 {
		r.Fatalf("n%d is not among %v: %v", n, members, err)
	}
	return members[index]
}

func (r etcdRig) add(n int) error {
	_, err := r.at(1).AddLearner(r.ctx(), r.peerURL(n))
	return err
}

// form returns the IDs, by number, of a new cluster that n1 leads.
func (r etcdRig) form(members int) map[int]uint64 {
	r.Helper()
	r.bootstrap(members, r.version)
	ids := map[int]uint64{}
	for n := 1; n <= members; n++ {
		r.awaitReads(n)
		ids[n] = r.status(n).Header.MemberId
	}
	for n, id := range ids {
		if n != 1 && r.status(1).Leader == id {
			r.gives(r.at(n).MoveLeader(r.ctx(), ids[1]), nil)
		}
	}
	r.eventually("the cluster has its version", func() bool {
		return strings.HasPrefix(r.version, r.clusterVersion(1)+".")
	})
	return ids
}

// startLearner makes n2 a learner of n1 that has caught up, and returns its ID.
func (r etcdRig) startLearner() uint64 {
	r.Helper()
	r.gives(r.add(2), nil)
	r.start(2, r.version, []int{1, 2}, true)
	r.eventually("the learner has caught up", func() bool {
		return r.member(2).Name == "n2" && r.status(2).RaftAppliedIndex == r.status(1).RaftAppliedIndex
	})
	return r.member(2).ID
}

func etcdTLS(credentials etcd.Credentials) *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(credentials.CA)
	return &tls.Config{RootCAs: roots}
}

type simulatedEtcd struct {
	*simetcd.Cluster
	disks [5]simetcd.Disk
}

func (s *simulatedEtcd) peerURL(n int) string   { return fmt.Sprintf("https://192.0.2.%d:2380", n) }
func (s *simulatedEtcd) clientURL(n int) string { return fmt.Sprintf("https://192.0.2.%d:2379", n) }

func (s *simulatedEtcd) process(n int, version string) simetcd.Process {
	return simetcd.Process{
		Name: fmt.Sprint("n", n), PeerURL: s.peerURL(n), ClientURL: s.clientURL(n), Version: version, Disk: &s.disks[n],
	}
}

func (s *simulatedEtcd) bootstrap(members int, version string) {
	var processes []simetcd.Process
	for n := 1; n <= members; n++ {
		processes = append(processes, s.process(n, version))
	}
	s.Bootstrap(processes...)
}

func (s *simulatedEtcd) start(n int, version string, cluster []int, existing bool) {
	process := s.process(n, version)
	for _, other := range cluster {
		process.InitialCluster = append(process.InitialCluster, s.peerURL(other))
	}
	process.Existing = existing
	_ = s.Start(process) // running tells
}

func (s *simulatedEtcd) kill(n int)                 { s.Stop(s.peerURL(n), simetcd.ByFault) }
func (s *simulatedEtcd) wipe(n int)                 { s.disks[n] = simetcd.Disk{} }
func (s *simulatedEtcd) running(n int) bool         { return s.Running(s.peerURL(n)) }
func (s *simulatedEtcd) raiseAlarm(n int, _ uint64) { s.SetAlarm(s.peerURL(n), true) }
func (s *simulatedEtcd) clusterVersion(int) string  { return s.Version() }
func (s *simulatedEtcd) connector() etcd.Connector  { return s.Connector(nil) }
