//go:build linux

package controlplane

import (
	"net/netip"
	"strconv"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/apiport"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// newForwardingMachine has a window that restarts the API server, which runs with those flags.
func newForwardingMachine(t *testing.T, flags string) *machine {
	m := newMachine(t)
	m.write(kubeadm.ManifestPath(kubeadm.APIServer), strings.TrimSpace("kube-apiserver "+flags))
	m.prepare("")
	m.window.Before[kubeadm.APIServer] = podThatRuns("kube-apiserver " + flags)
	m.window.Steering.Mode, m.window.Steering.Peer = apiport.Forward, netip.MustParseAddrPort("192.0.2.2:6443")
	m.restart(kubeadm.APIServer, "--new")
	return m
}

func TestAWindowForwardsBeforeItStopsAnythingAndLetsRequestsEnd(t *testing.T) {
	m := newForwardingMachine(t, "--etcd-servers=https://127.0.0.1:2379 --busy=20")
	m.succeeds("apply")
	m.did("start steering", "stop kubelet", "TERM kube-apiserver", "requests have drained", "KILL kube-apiserver",
		"swap", "restart kubelet", "await steering")
	if uptime := m.uptime(); uptime >= 130 {
		t.Errorf("it began at 100 s, and waited until %.0f s for requests that took 20", uptime)
	}
}

// uptime reads the machine's own clock, which passes only as the script sleeps.
func (m *machine) uptime() float64 {
	seconds, _ := strconv.ParseFloat(strings.Fields(m.read("proc/uptime"))[0], 64)
	return seconds
}

func TestAServerThatCannotSayWhenItHasDrainedGetsTenSeconds(t *testing.T) {
	m := newForwardingMachine(t, "--etcd-servers=unix:///run/etcd.sock --busy=50")
	m.succeeds("apply")
	if uptime := m.uptime(); uptime < 112 || uptime > 130 {
		t.Errorf("it began at 100 s, and ended at %.0f s", uptime)
	}
	m.did("start steering", "stop kubelet", "TERM kube-apiserver", "KILL kube-apiserver", "swap", "restart kubelet",
		"await steering")
}

func TestAWindowThatCannotForwardStopsNothing(t *testing.T) {
	m := newForwardingMachine(t, "")
	m.write("no-firewall", "")
	m.fails("could not forward")
	m.did("start steering")
}

func TestAWindowWithNoFirewallStillRestartsWhereNothingWasPromised(t *testing.T) {
	m := newMachine(t)
	m.write("no-firewall", "")
	m.restart(kubeadm.APIServer, "--new")
	m.succeeds("apply")
	m.runs(kubeadm.APIServer, "--new")
}

// The controller manager has had time to forget the first restart, and so runs on.
func TestAnUndoForwardsToo(t *testing.T) {
	m := newForwardingMachine(t, "")
	m.prepare("sleep 10")
	m.succeeds("apply")
	m.prepare("sleep 200")
	m.restore()
	m.did("stop kubelet", "start steering", "TERM kube-apiserver", "restart kubelet")
}
