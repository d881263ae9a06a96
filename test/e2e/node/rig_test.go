//go:build e2e && linux

package node

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/cpjoin/cpjoin/test/harness"
)

// rig adds what the tests of `node` share.
type rig struct{ *harness.Rig }

// result is the documented part of -o json that the tests read.
type result struct {
	Outcome  string
	Findings []finding
	Steps    []struct{ Node, Description string }
	Details  struct {
		Snapshot string
		Nodes    []struct{ Name, Status, APIEndpoint string }
	}
}

type finding struct{ Check, Severity, Node, Problem, Cure string }

// expectBlocked runs the command for real, and expects it to stop on each "CHECK[:NODE]" with a problem that holds the given text.
func (r rig) expectBlocked(t *testing.T, want map[string]string, args ...string) {
	t.Helper()
	var got result
	r.Plugin(t, append([]string{"node", "--yes", "-o", "json"}, args...)...).Exits(1).Decode(&got)
	if got.Outcome != "blocked" {
		t.Fatalf("outcome %q, want blocked", got.Outcome)
	}
	for subject, text := range want {
		check, node, _ := strings.Cut(strings.TrimRight(subject, "+"), ":")
		if !slices.ContainsFunc(got.Findings, func(f finding) bool {
			return f.Check == check && f.Node == node && f.Severity == "blocking" && strings.Contains(f.Problem, text) && f.Cure != ""
		}) {
			t.Errorf("no blocking finding %s that says %q", subject, text)
		}
	}
}

// until runs a script on a node now, and another when the test ends.
func (r rig) until(t *testing.T, node int, now, afterwards string) {
	t.Helper()
	t.Cleanup(func() { r.Shell(t, node, afterwards) })
	r.Shell(t, node, now)
}

func (r rig) address(node int, port uint16) string {
	return netip.AddrPortFrom(r.Node(node).Address, port).String()
}

// etcd connects straight to n1's member, without the plugin's code.
func (r rig) etcd(t *testing.T) *clientv3.Client {
	t.Helper()
	read := func(name string) []byte { return []byte(r.Shell(t, 1, "cat /etc/kubernetes/pki/etcd/"+name)) }
	pair, err := tls.X509KeyPair(read("healthcheck-client.crt"), read("healthcheck-client.key"))
	must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(read("ca.crt"))
	client, err := clientv3.New(clientv3.Config{
		Endpoints: []string{"https://" + r.address(1, 2379)}, Logger: zap.NewNop(),
		TLS: &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}},
		DialOptions: []grpc.DialOption{grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			return r.Dial(ctx, "tcp", address)
		})},
	})
	must(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

func (r rig) expectVoters(t *testing.T, names ...string) {
	t.Helper()
	list, err := r.etcd(t).MemberList(briefly(t))
	must(t, err)
	var got []string
	for _, member := range list.Members {
		if member.IsLearner {
			member.Name += " (learner)"
		}
		got = append(got, member.Name)
	}
	if slices.Sort(got); !slices.Equal(got, names) {
		t.Fatalf("etcd's members are %q, want %q", got, names)
	}
}

// workload runs a pod on each node, and returns a test that its container is still the same process.
func (r rig) workload(t *testing.T, nodes ...int) (expectUntouched func(*testing.T)) {
	t.Helper()
	for _, node := range nodes {
		r.Apply(t, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: web-n%d, labels: {app: web}},
			spec: {nodeName: n%[1]d, automountServiceAccountToken: false, containers: [{name: web, image: %q}]}}`, node, r.PauseImage()))
	}
	r.Kubectl(t, "wait", "--for=condition=Ready", "--timeout=3m", "pod", "-l", "app=web")
	containers := func(t *testing.T) string {
		return r.Kubectl(t, "get", "pod", "-l", "app=web", "-o",
			"jsonpath={range .items[*].status.containerStatuses[*]}{.containerID} {.restartCount} {.state.running.startedAt}{end}")
	}
	before := containers(t)
	return func(t *testing.T) {
		t.Helper()
		if after := containers(t); after != before {
			t.Errorf("the workloads were %s, and are now %s", before, after)
		}
	}
}

func briefly(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectContains(t *testing.T, what, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%s lacks %q:\n%s", what, want, got)
		}
	}
}
