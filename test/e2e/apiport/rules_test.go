//go:build e2e && linux

// Package apiport loads the rules of pkg/apiport into the kernel, with each program and for each address family.
// It needs root, nft and iptables, but no cluster.
package apiport

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/apiport"
)

const root, nobody = 0, 65534

var loopback = netip.MustParseAddrPort("127.0.0.1:6443")

// network has a client, and two nodes on its bridge. The first holds a virtual address too.
type network struct {
	*testing.T
	client, node, peer machine
	// at gives the API's port at the address with that number.
	at           func(int) netip.AddrPort
	own, virtual netip.AddrPort
	server       net.Listener
	rules        apiport.Rules
	program      string
}

func eachNetwork(t *testing.T, test func(n network)) {
	for family, pattern := range map[string]string{"ip": "192.0.2.%d/24", "ip6": "2001:db8::%d/64"} {
		for _, program := range []string{"nft", "iptables"} {
			t.Run(family+" "+program, func(t *testing.T) { test(newNetwork(t, family, pattern, program)) })
		}
	}
}

func newNetwork(t *testing.T, family, pattern, program string) network {
	n := network{T: t, client: newMachine(t), node: newMachine(t), peer: newMachine(t), program: program}
	n.at = func(number int) netip.AddrPort {
		return netip.AddrPortFrom(netip.MustParsePrefix(fmt.Sprintf(pattern, number)).Addr(), 6443)
	}
	add := "ip address add " + pattern + " dev %s" + map[string]string{"ip6": " nodad"}[family]
	n.client.shell("ip link add br0 type bridge mcast_snooping 0; ip link set br0 up; "+add, 1, "br0")
	n.client.plug(n.node, "node")
	n.client.plug(n.peer, "peer")
	n.node.shell(add+"; "+add, 11, "eth0", 100, "eth0")
	n.peer.shell(add, 12, "eth0")
	n.own, n.virtual = n.at(11), n.at(100)
	n.rules = apiport.Rules{
		Port: 6443, Addresses: []netip.Addr{n.own.Addr(), n.virtual.Addr(), n.at(1).Addr()}, Direct: []netip.Addr{n.own.Addr()},
		Peer: n.at(12), Service: netip.AddrPortFrom(n.at(200).Addr(), 443), RelayPort: 16443,
	}
	// These settings are the namespace's own. The table stands for a kube-proxy that knows only its own node's server.
	n.node.shell(`echo 1 >/proc/sys/net/ipv4/ip_forward; echo 1 >/proc/sys/net/ipv6/conf/all/forwarding
		nft 'table %[1]s proxy { chain out { type nat hook output priority -100; %[1]s daddr %s tcp dport 443 dnat to %s; }; }'`,
		family, n.rules.Service.Addr(), n.own)
	n.server = n.node.serveAs("own")
	n.peer.serveAs("peer")
	// The first packets wait for the links to come up, and for neighbours.
	for _, pair := range []struct {
		from machine
		to   netip.AddrPort
	}{{n.client, n.own}, {n.client, n.virtual}, {n.node, n.at(12)}} {
		for range 10 {
			if conn, err := pair.from.dial(pair.to, root); err == nil {
				conn.Close()
				break
			}
		}
	}
	return n
}

// load returns the function that unloads the rules, as steering.sh does.
func (n network) load(mode apiport.Mode) (unload func()) {
	n.Helper()
	n.rules.Mode = mode
	for _, address := range n.rules.RelayAddresses() {
		n.node.relay(address, n.rules.Peer)
	}
	if n.program == "nft" {
		n.node.shell("nft -f - <<'END'\n%s\nEND", strings.Join(n.rules.NFTables(), "\n"))
		return func() { n.node.shell("for family in ip ip6; do nft delete table $family cpjoin || true; done") }
	}
	commands := n.rules.IPTables()
	n.node.shell("%s", strings.Join(commands, "\n"))
	slices.Reverse(commands)
	return func() {
		n.node.shell("%s", strings.NewReplacer(" -I ", " -D ", " -A ", " -D ").Replace(strings.Join(commands, "\n")))
	}
}

func (n network) stillReaches(want string, conn net.Conn) {
	n.Helper()
	if got := ask(conn); got != want {
		n.Errorf("an open connection: got %s, want %s", got, want)
	}
}

func (n network) passesConnectionsOn(mode apiport.Mode) {
	n.rules.Addresses = append(n.rules.Addresses, loopback.Addr())
	n.client.serveAs("balancer")
	before := n.client.reaches("own", n.own, root)
	unload := n.load(mode)
	n.stillReaches("own", before)
	during := n.client.reaches("peer", n.own, root)
	n.client.reaches("peer", n.virtual, root)
	n.peer.reaches("peer", n.own, root)
	for _, address := range []netip.AddrPort{n.virtual, n.rules.Service, loopback} {
		n.node.reaches("peer", address, root)
	}
	n.node.reaches("peer", n.own, nobody)
	n.node.reaches("own", n.own, root)
	n.node.reaches("own", netip.AddrPortFrom(netip.IPv6Loopback(), 6443), root)
	// An endpoint's address that the node does not hold is somebody else's.
	n.node.reaches("balancer", n.at(1), root)

	// The next API server must be able to bind the port beside the connections that were passed on.
	n.server.Close()
	n.client.reaches("peer", n.own, root)
	n.node.serveAs("new")
	unload()
	n.stillReaches("peer", during)
	n.client.reaches("new", n.own, root)
	n.node.reaches("new", loopback, root)
}

func TestForward(t *testing.T) {
	eachNetwork(t, func(n network) { n.passesConnectionsOn(apiport.Forward) })
}

func TestRelayThroughAFirewallThatAdmitsOnlyTheAPI(t *testing.T) {
	eachNetwork(t, func(n network) {
		n.node.shell(`nft 'table inet firewall {
			chain through { type filter hook forward priority 0; policy drop; }
			chain in {
				type filter hook input priority 0; policy drop
				ct state established accept; meta l4proto icmpv6 accept; iifname lo accept; tcp dport 6443 accept
			}
		}'`)
		n.passesConnectionsOn(apiport.Relay)
	})
}

func TestATrialSteersOnlyItsSource(t *testing.T) {
	for _, mode := range []apiport.Mode{apiport.Forward, apiport.Relay} {
		eachNetwork(t, func(n network) {
			n.rules.Sources = []netip.Addr{n.rules.Peer.Addr()}
			n.load(mode)
			n.peer.reaches("peer", n.own, root)
			n.client.reaches("own", n.own, root)
			n.node.reaches("own", n.rules.Service, root)
		})
	}
}

func TestRefuseAndHold(t *testing.T) {
	for mode, complaint := range map[apiport.Mode]string{apiport.Refuse: "refused", apiport.Hold: "timeout"} {
		eachNetwork(t, func(n network) {
			before := n.client.reaches("own", n.own, root)
			unload := n.load(mode)
			n.stillReaches("own", before)
			n.client.reaches(complaint, n.own, root)
			n.node.reaches("own", n.own, root)
			n.node.reaches("own", loopback, root)
			unload()
			n.client.reaches("own", n.own, root)
		})
	}
}
