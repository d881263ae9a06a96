//go:build e2e && matrix && linux

// Package compat tests that this release finishes what an earlier one has left half done.
package compat

import (
	"net/netip"
	"strings"
	"syscall"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

// format1 is the commit that wrote format 1 of the lock, the journal and the guards.
const format1 = "0a64908"

// TestMatrixFinishesAnEarlierRelease kills each verb of that release in the middle of its change.
// Each part starts where the last ended.
func TestMatrixFinishesAnEarlierRelease(t *testing.T) {
	r := harness.Up(t, lab.Options{NoEndpoint: true, Workers: 1, Images: []string{"1.34.3"}})
	r.DiagnoseOnFailure(t)
	earlier := r.AtCommit(t, format1)
	const serial = "sha256sum /etc/kubernetes/pki/etcd/server.crt"
	unrenewed := r.Shell(t, 1, serial)
	for _, part := range []struct {
		args, killedAfter string
		expect            func(*testing.T)
	}{
		{"endpoint set " + r.LoadBalancer(), "n2: point kubelet.conf", func(t *testing.T) {
			harness.ExpectContains(t, r.Shell(t, 2, "grep server: "+kubeadm.KubeletKubeconfig), r.LoadBalancer())
		}},
		{"certs renew", "open its window", func(t *testing.T) {
			if r.Shell(t, 1, serial) == unrenewed {
				t.Error("etcd has its old certificate")
			}
		}},
		{"node n2", "start etcd as a learner", func(t *testing.T) {
			r.ExpectVoters(t, 1, "n1", "n2")
			harness.ExpectContains(t, r.Shell(t, 2, "grep server: "+kubeadm.KubeletKubeconfig),
				netip.AddrPortFrom(r.Node(2).Address, 6443).String())
		}},
		{"remove n2", "stop the API server", func(t *testing.T) {
			r.ExpectVoters(t, 1, "n1")
			r.Shell(t, 2, "test ! -e /etc/kubernetes/pki/ca.key")
		}},
		{"migrate-config --nodes n2", "write the CRI socket", func(t *testing.T) {
			r.Shell(t, 2, "grep containerd.sock "+kubeadm.KubeletInstanceConfig)
		}},
		{
			"upgrade apply v1.34.3 --ignore-checks=etcd-version --mirror=" + r.Mirror(t, "1.33.4", "1.34.3"),
			"open its window", func(t *testing.T) {
				harness.ExpectContains(t, r.Shell(t, 1, "/proc/$(pgrep -x kube-apiserver)/exe --version"), "1.34.3")
				harness.ExpectContains(t, r.Shell(t, 2, "/proc/$(pgrep -x kubelet)/exe --version"), "1.34.3")
			},
		},
	} {
		args := append(strings.Fields(part.args), "--yes")
		passed := t.Run(args[0], func(t *testing.T) {
			earlier.Start(t, args...).SignalAfter(part.killedAfter, syscall.SIGKILL).Wait()
			if r.Shell(t, 1, guards)+r.Shell(t, 2, guards) == "" {
				t.Fatal("the killed run has left no guard, so there is nothing to finish")
			}
			// A window on the only control-plane node takes the API away until it ends.
			r.Shell(t, 1,
				`timeout 300 sh -c 'while grep -qsx running /var/lib/cpjoin/guards/*/job; do sleep 0.5; done'`)
			r.Plugin(t, args...).Exits(0)
			part.expect(t)
			r.ExpectNoLeftovers(t, 1, 2)
		})
		if !passed {
			return
		}
	}
}

const guards = "ls /var/lib/cpjoin/guards 2>/dev/null || true"
