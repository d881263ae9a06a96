// Package apiport writes the firewall rules that steer new connections away from a node's API server while it is down
// or not yet ready. They match only a connection's first packet, so what is connected stays so when they come and go.
// It talks to no node.
package apiport

import (
	"net/netip"
	"slices"
)

// Mode is what becomes of a new connection.
type Mode string

// The modes.
const (
	// Forward has the kernel pass it to a peer. It then lasts as long as its client wants.
	Forward Mode = "forward"
	// Relay passes it to a peer through a local proxy, for a host that drops forwarded packets.
	// The packets keep their port, so a firewall that admits the API admits these too.
	Relay Mode = "relay"
	// Refuse resets it, so that a balancer that retries goes to another node at once.
	Refuse Mode = "refuse"
	// Hold drops it, so that its client tries again a second later.
	Hold Mode = "hold"
)

// ReachesPeer reports a mode in which clients are served.
func (m Mode) ReachesPeer() bool { return m == Forward || m == Relay }

// Rules describes the steering of one node's API port.
type Rules struct {
	Mode Mode
	Port uint16
	// Addresses are steered while the node holds them, so a virtual address may come and go.
	Addresses []netip.Addr
	// Direct are those at which root on the node still reaches its own API server. The kubelet and the health probes
	// use them, and a peer's certificate lacks them.
	Direct []netip.Addr
	// DirectForAll spares every user's connections there, for an API server that does not run as root.
	DirectForAll bool

	// The rest is for the modes that reach a peer.
	Peer netip.AddrPort
	// Service is the address of the Service kubernetes. The node's kube-proxy may still count its own server.
	Service netip.AddrPort
	// RelayPort is where the proxy listens on loopback, or 0 if there is none. Forward uses it for what the kernel
	// cannot forward: loopback, and the other address family.
	RelayPort uint16
	// Sources, if set, limits the rules to connections from there, for a trial.
	Sources []netip.Addr
}

// chain is a place in a packet's path. Those before kube-proxy's take the Service's connections from it.
// Those after it leave it a Service of the same address and port as the API server.
type chain int

const (
	arrivingEarly chain = iota
	arrivingLate
	sentEarly
	sentLate
	leaving
	diverted
	delivered
)

type action int

const (
	toPeer action = iota
	masquerade
	toRelay
	reset
	drop
)

// rule is one rule, in terms that both nftables and iptables have.
type rule struct {
	chain  chain
	action action
	// to is the destination before any translation.
	to   netip.AddrPort
	from netip.Addr
	// held matches only while the node has that address.
	held bool
	// direct spares root's own connections, or all local ones in a chain that cannot see the user.
	direct bool
}

// list returns the rules in an order that is safe to load one by one, and to unload backwards.
func (r Rules) list() []rule {
	var list []rule
	for _, address := range r.Addresses {
		list = append(list, r.forAddress(address)...)
	}
	if r.Mode.ReachesPeer() && r.Service.IsValid() && r.sameFamily(r.Service.Addr()) && r.Sources == nil {
		list = append(list, rule{chain: leaving, action: masquerade, to: r.Service},
			rule{chain: arrivingEarly, to: r.Service}, rule{chain: sentEarly, to: r.Service})
	}
	if r.Sources == nil {
		return list
	}
	var trial []rule
	for _, each := range list {
		if each.chain == leaving {
			trial = append(trial, each)
		}
		for _, source := range r.Sources {
			if each.chain != leaving && each.chain != sentLate && source.Is4() == each.to.Addr().Is4() {
				each.from = source
				trial = append(trial, each)
			}
		}
	}
	return trial
}

func (r Rules) forAddress(address netip.Addr) (list []rule) {
	add := func(in chain, do action) {
		list = append(list, rule{
			chain: in, action: do, to: netip.AddrPortFrom(address, r.Port), held: in != leaving,
			direct: in != leaving && in != arrivingLate && slices.Contains(r.Direct, address),
		})
	}
	switch r.Mode {
	case Refuse:
		add(delivered, reset)
	case Hold:
		add(delivered, drop)
	case Forward, Relay:
		routable := r.sameFamily(address) && !address.IsLoopback()
		if routable {
			add(leaving, masquerade)
		}
		// What starts on the node is not forwarded, so no firewall drops it for that.
		if routable && (!r.DirectForAll || !slices.Contains(r.Direct, address)) {
			add(sentLate, toPeer)
		}
		if routable && r.Mode == Forward {
			add(arrivingLate, toPeer)
		} else if r.RelayPort != 0 {
			add(diverted, toRelay)
		}
	}
	return list
}

func (r Rules) sameFamily(address netip.Addr) bool { return address.Is4() == r.Peer.Addr().Is4() }

// RelayAddresses lists where the proxy must listen. It is empty if no rule needs one.
func (r Rules) RelayAddresses() []netip.AddrPort {
	var addresses []netip.AddrPort
	for _, each := range r.list() {
		if each.action == toRelay && !slices.Contains(addresses, r.relayFor(each)) {
			addresses = append(addresses, r.relayFor(each))
		}
	}
	return addresses
}

func (r Rules) relayFor(each rule) netip.AddrPort {
	if each.to.Addr().Is4() {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), r.RelayPort)
	}
	return netip.AddrPortFrom(netip.IPv6Loopback(), r.RelayPort)
}
