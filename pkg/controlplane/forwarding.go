package controlplane

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cpjoin/cpjoin/pkg/apiport"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

const (
	firstRelayPort = 16443
	trialLimit     = 20 * time.Second
)

// Forwarding is how a node can hand new connections to a peer while its own API server restarts.
type Forwarding struct {
	// Obstacle says why it cannot, or is empty.
	Obstacle string
	// LeavesLoopback means that the endpoint is a virtual address, and that what holds it will find no API server
	// on 127.0.0.1.
	LeavesLoopback bool

	node *cluster.Node
	base Steering
	// modes are in the order of trying, and peers are the API servers that the node reaches.
	modes []apiport.Mode
	peers map[*cluster.Node]netip.AddrPort
}

// firewall is what steering.sh has found out.
type firewall struct {
	loads          map[apiport.Mode]bool
	relayProgram   string
	dropsForwarded bool
	// callsItselfOnV6 means that the running API server reaches itself at ::1, and so has no need of 127.0.0.1.
	callsItselfOnV6 bool
}

// LookAtForwarding finds out whether and how a node can forward to one of the other nodes. It touches no packet.
func LookAtForwarding(
	ctx context.Context, node *cluster.Node, base Steering, others Peers, endpoint string,
) (*Forwarding, error) {
	f := &Forwarding{node: node, base: base, peers: map[*cluster.Node]netip.AddrPort{}}
	f.LeavesLoopback = base.servesLoopback && others.holdVirtualAddress(endpoint)
	var addresses []string
	for _, peer := range others {
		address, known := peer.AsRun().APIEndpoint()
		if known && peer.Name != node.Name && address.Addr().Is4() == base.own.Addr().Is4() {
			f.peers[peer], f.base.Peer, addresses = address, address, append(addresses, address.String())
		}
	}
	// A probe that leaves the node would come back as any client's, and be answered by the peer.
	if !node.Machine.Holds(base.own.Addr()) {
		f.Obstacle = fmt.Sprintf("its API server's address, %s, is none of the machine's own", base.own.Addr())
		return f, nil
	}
	if len(f.peers) == 0 {
		f.Obstacle = "no other API server has an address of the same family"
		return f, nil
	}
	f.base.RelayPort = firstRelayPort
	var (
		found       firewall
		unreachable map[string]string
	)
	group, looking := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		found, err = f.lookAtFirewall(looking)
		return err
	})
	group.Go(func() (err error) {
		unreachable, err = node.Host.Unreachable(looking, addresses...)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	maps.DeleteFunc(f.peers, func(_ *cluster.Node, at netip.AddrPort) bool { return unreachable[at.String()] != "" })
	f.decide(found)
	return f, nil
}

func (f *Forwarding) lookAtFirewall(ctx context.Context) (firewall, error) {
	forward, relay := f.base, f.base
	forward.Mode, forward.RelayPort, relay.Mode = apiport.Forward, 0, apiport.Relay
	output, err := steer(ctx, f.node.Host,
		append(prefixed("forward ", forward.input()), prefixed("relay ", relay.input())...),
		"look", fmt.Sprint(f.base.Port))
	found, rules := firewall{loads: map[apiport.Mode]bool{}}, ""
	for line := range strings.Lines(string(output)) {
		switch key, value, _ := strings.Cut(strings.TrimSpace(line), " "); key {
		case "loads":
			found.loads[apiport.Mode(value)] = true
		case "relay-program":
			found.relayProgram = value
		case "forward-rule":
			rules += value + "\n"
		case "calls-itself-on-v6":
			found.callsItselfOnV6 = true
		}
	}
	found.dropsForwarded = apiport.DropsForwarded(rules)
	return found, err
}

// decide puts the modes in order. The kernel's comes first, since its connections are never cut. But a firewall that
// drops by default may pass the peer's trial, and still drop the balancer's connections.
func (f *Forwarding) decide(found firewall) {
	routes := f.node.Machine.ForwardsIPv4
	if f.base.own.Addr().Is6() {
		routes = f.node.Machine.ForwardsIPv6
	}
	if found.loads[apiport.Forward] && routes && !found.dropsForwarded {
		f.modes = append(f.modes, apiport.Forward)
	}
	if found.loads[apiport.Relay] && found.relayProgram != "" {
		f.modes, f.base.relayProgram = append(f.modes, apiport.Relay), found.relayProgram
	} else {
		f.base.RelayPort = 0
	}
	if f.LeavesLoopback && f.base.RelayPort != 0 && found.callsItselfOnV6 && !slices.Contains(f.base.Direct, loopback) {
		f.base.Addresses, f.LeavesLoopback = append(slices.Clip(f.base.Addresses), loopback), false
	}
	switch {
	case len(f.peers) == 0:
		f.Obstacle = "it reaches no other node's API server"
	case !found.loads[apiport.Forward]:
		f.Obstacle = "neither nft nor iptables can translate addresses there"
	case len(f.modes) == 0:
		f.Obstacle = "it does not forward packets, and lacks systemd-socket-proxyd or the kernel's TPROXY for a relay"
	}
}

// Prove returns a steering that was seen to work from the peer to which it leads. The peers come in the order of
// preference. Only that peer's own connections are steered meanwhile.
func (f *Forwarding) Prove(ctx context.Context, preferred Peers) (Steering, error) {
	index := slices.IndexFunc(preferred, func(peer *cluster.Node) bool { return f.peers[peer].IsValid() })
	if index < 0 || f.Obstacle != "" {
		return Steering{}, fmt.Errorf("%s has no way to forward: %s", f.node.Name, f.Obstacle)
	}
	peer, steering := preferred[index], f.base
	steering.Peer = f.peers[peer]
	var wanted []byte
	err := retry.For(ctx, peersTimeout, func(ctx context.Context) (err error) {
		wanted, err = ServedCertificate(ctx, peer.Host.Dial, steering.Peer.String())
		return err
	})
	if err != nil {
		return Steering{}, err
	}
	var failures error
	for _, steering.Mode = range f.modes {
		err := f.try(ctx, f.withOwnRelay(steering), peer, wanted)
		if err == nil {
			return f.withOwnRelay(steering), nil
		}
		failures = errors.Join(failures, fmt.Errorf("by %s: %w", steering.Mode, err))
	}
	return Steering{}, fmt.Errorf("%s does not pass connections on to %s: %w", f.node.Name, peer.Name, failures)
}

// withOwnRelay gives the relay a port that none has had, since an earlier one may still carry connections.
func (f *Forwarding) withOwnRelay(steering Steering) Steering {
	if f.base.RelayPort == 0 {
		return steering
	}
	for f.node.Machine.Listening[f.base.RelayPort] {
		f.base.RelayPort++
	}
	steering.RelayPort = f.base.RelayPort
	f.base.RelayPort++
	return steering
}

func (f *Forwarding) try(ctx context.Context, trial Steering, peer *cluster.Node, wanted []byte) (err error) {
	trial.Addresses, trial.probe = []netip.Addr{trial.own.Addr()}, ""
	trial.Sources = machineAddresses(peer.Machine)
	// The rules expire too.
	defer func() { err = errors.Join(err, StopSteering(ctx, f.node.Host)) }()
	if err := trial.start(ctx, f.node.Host, retry.Stretch(ctx, trialLimit)); err != nil {
		return err
	}
	served, err := ServedCertificate(ctx, peer.Host.Dial, trial.own.String())
	if err == nil && !bytes.Equal(served, wanted) {
		return errors.New("its own API server still answers")
	}
	return err
}
