//go:build e2e && linux

package harness

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
)

// Etcd connects straight to a node's member, without the plugin's code.
func (r *Rig) Etcd(tb testing.TB, node int) *clientv3.Client {
	tb.Helper()
	return r.EtcdAs(tb, node, node)
}

// EtcdAs is Etcd with the credentials of another node, for one that is not a member yet.
func (r *Rig) EtcdAs(tb testing.TB, holder, node int) *clientv3.Client {
	tb.Helper()
	read := func(name string) []byte { return []byte(r.Shell(tb, holder, "cat /etc/kubernetes/pki/etcd/"+name)) }
	pair, err := tls.X509KeyPair(read("healthcheck-client.crt"), read("healthcheck-client.key"))
	Must(tb, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(read("ca.crt"))
	client, err := clientv3.New(clientv3.Config{
		Endpoints: []string{"https://" + netip.AddrPortFrom(r.Node(node).Address, 2379).String()}, Logger: zap.NewNop(),
		TLS: &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}},
		DialOptions: []grpc.DialOption{
			grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
				return r.Dial(ctx, "tcp", address)
			}),
		},
	})
	Must(tb, err)
	tb.Cleanup(func() { client.Close() })
	return client
}

// ExpectVoters ends the test unless a node's member knows just these, in order of name, and no learner.
func (r *Rig) ExpectVoters(tb testing.TB, through int, names ...string) {
	tb.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	list, err := r.Etcd(tb, through).MemberList(ctx)
	Must(tb, err)
	var got []string
	for _, member := range list.Members {
		if member.IsLearner {
			member.Name += " (learner)"
		}
		got = append(got, member.Name)
	}
	slices.Sort(got)
	if !slices.Equal(got, names) {
		tb.Fatalf("etcd's members are %q, want %q", got, names)
	}
}

// EtcdLeader returns which of the nodes leads, once one does.
func (r *Rig) EtcdLeader(tb testing.TB, nodes ...int) int {
	tb.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for {
		for _, node := range nodes {
			client := r.Etcd(tb, node)
			status, err := client.Status(ctx, client.Endpoints()[0])
			Must(tb, err)
			if status.Leader == status.Header.MemberId {
				return node
			}
		}
	}
}

// OutgrowLog writes until etcd has made a snapshot and dropped its first entries, as it does in its first hour.
func OutgrowLog(tb testing.TB, client *clientv3.Client) {
	var group errgroup.Group
	group.SetLimit(100)
	for range 12_000 {
		group.Go(func() error {
			_, err := client.Put(tb.Context(), "/filler", "")
			return err
		})
	}
	Must(tb, group.Wait())
}
