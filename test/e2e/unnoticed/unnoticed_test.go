//go:build e2e && linux

// Package unnoticed restarts, removes and adds API servers under clients that retry nothing.
package unnoticed

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

const service = "10.96.0.1:443"

func TestNoClientNoticesARestart(t *testing.T) {
	// The clients' handshakes share two cores with the cluster.
	r := harness.Up(t, lab.Options{ControlPlanes: 3, Workers: 1, ClusterConfiguration: "encryptionAlgorithm: ECDSA-P256"})
	r.DiagnoseOnFailure(t)
	r.Shell(t, 2, "mv /usr/sbin/nft /usr/sbin/nft.away")
	// It lets the other nodes through, so a peer's trial alone would not show it.
	r.Shell(t, 3, fmt.Sprintf(`nft 'table inet firewall { chain through { type filter hook forward priority 0;
		ip saddr { %s, %s } accept; drop; }; }'`, r.Node(1).Address, r.Node(2).Address))
	tcpOnly, err := r.UseCloudBalancer(t.Context())
	harness.Must(t, err)

	t.Run("a renewal", func(t *testing.T) {
		expectNoFailure := r.Clients(t, map[string]lab.Client{
			"the balancer":                   {},
			"a balancer that checks TCP":     {Address: tcpOnly.String()},
			"the Service, from a worker":     {From: 4, Address: service},
			"the Service, from the node":     {From: 2, Address: service},
			"requests that take six seconds": {Address: tcpOnly.String(), Trickle: 6 * time.Second},
			"a busy controller":              {KeepsConnection: true, Busy: true},
			"slow requests on a relayed connection": {
				Address: r.Node(3).Address.String() + ":6443", Trickle: 6 * time.Second, KeepsConnection: true,
			},
		})
		run := r.Plugin(t, "certs", "renew", "--yes").Exits(0)
		expectNoFailure()
		run.DoesNotSay("restart-outage")
		r.ExpectNoLeftovers(t, 1, 2, 3)
	})

	t.Run("a killed run", func(t *testing.T) {
		expectNoFailure := r.Clients(t, map[string]lab.Client{
			"the balancer": {}, "one connection": {KeepsConnection: true},
		})
		run := r.Start(t, "certs", "renew", "--yes", "--nodes", "n1")
		awaitSteering(t, r, 1, true)
		run.Signal(syscall.SIGKILL).Wait()
		awaitSteering(t, r, 1, false)
		r.Plugin(t, "certs", "renew", "--yes", "--nodes", "n1").Exits(0)
		expectNoFailure()
		r.ExpectNoLeftovers(t, 1, 2, 3)
	})

	// The slow requests keep the kubelet stopped for longer than a helper pod is otherwise given.
	t.Run("a rerun during its own window", func(t *testing.T) {
		expectNoFailure := r.Clients(t, map[string]lab.Client{
			"requests that take 26 s": {Address: r.Node(1).Address.String() + ":6443", Trickle: 26 * time.Second},
		})
		run := r.Start(t, "certs", "renew", "--yes", "--nodes", "n1")
		awaitSteering(t, r, 1, true)
		run.Signal(syscall.SIGKILL).Wait()
		r.Shell(t, 1, "timeout 20 sh -c 'while pgrep -x kubelet; do sleep 0.1; done'")
		rerun := r.Start(t, "certs", "renew", "--yes", "--nodes", "n1")
		expectNoFailure()
		rerun.Wait().Exits(0).Says("n1: wait for its kubelet")
		r.ExpectNoLeftovers(t, 1, 2, 3)
	})

	t.Run("a power cut", func(t *testing.T) {
		run := r.Start(t, "certs", "renew", "--yes", "--nodes", "n1")
		awaitSteering(t, r, 1, true)
		run.Signal(syscall.SIGKILL).Wait()
		harness.Must(t, r.Node(1).PowerOff(t.Context()))
		harness.Must(t, r.Node(1).PowerOn(t.Context()))
		r.Plugin(t, "certs", "renew", "--yes", "--nodes", "n1").Exits(0)
		r.ExpectNoLeftovers(t, 1, 2, 3)
	})

	t.Run("a removal and a promotion", func(t *testing.T) {
		expectNoFailure := r.Clients(t, map[string]lab.Client{
			"the balancer": {}, "one connection": {KeepsConnection: true}, "the Service": {From: 4, Address: service},
		})
		r.Plugin(t, "remove", "n2", "--yes").Exits(0).Says("with a shutdown delay")
		r.Plugin(t, "node", "n2", "--yes").Exits(0)
		expectNoFailure()
		r.ExpectNoLeftovers(t, 1, 2, 3)
		r.ExpectNoRelay(t, 3)
	})
}

// awaitSteering waits until the node forwards the connections of all clients, or of none.
func awaitSteering(t *testing.T, r *harness.Rig, node int, wanted bool) {
	t.Helper()
	harness.Eventually(t, func() error {
		rules := r.Shell(t, node, "nft list chain ip cpjoin sent-early 2>/dev/null || true")
		if (rules != "") != wanted {
			return fmt.Errorf("n%d has the rules %q", node, rules)
		}
		return nil
	})
}
