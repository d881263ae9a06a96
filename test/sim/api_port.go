package sim

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// ClientsRefused is the rule that a restart which could be hidden is.
const ClientsRefused = "an API server stopped with no peer taking its connections"

func init() {
	scripts["api-port"] = steerAPIPort
	scripts["stop-serving"] = stopServing
	// The model's leader changes in no time, and fails no request.
	scripts["etcd-lull"] = func(*process) error { return nil }
}

// steering is the unit of pkg/controlplane/steering.sh.
type steering struct {
	// peer is empty if connections are refused or held.
	peer  string
	trial bool
	until time.Time
	// It ends early once it has a probe, and an API server other than the replaced one is ready.
	probes   bool
	replaced *container
}

// steering returns what steers the node's API port now, or nil.
func (n *Node) steering() *steering {
	s, server := n.apiPort, n.container(kubeadm.APIServer)
	if s != nil && (time.Now().After(s.until) || s.probes && server != s.replaced && n.healthy(kubeadm.APIServer)) {
		n.apiPort = nil
	}
	return n.apiPort
}

func (n *Node) steer(input keyValues, seconds string, replaced *container) {
	n.apiPort = &steering{
		peer: input.get("relay-to"), trial: strings.Contains(input.get("nft"), "saddr"), replaced: replaced,
		until: time.Now().Add(time.Duration(must(strconv.Atoi(seconds))) * time.Second), probes: input.get("probe") != "",
	}
}

// steerAway is that of api_server.sh.
func (n *Node) steerAway(input keyValues) {
	n.steer(parseInput([]byte(input.get("steer"))), input.get("steer-limit"), n.container(kubeadm.APIServer))
}

func (p *process) awaitSteering() {
	p.within(15*time.Second, func() bool { return p.steering() == nil })
	p.apiPort = nil
}

func steerAPIPort(p *process) error {
	switch p.args[0] {
	case "look":
		p.printf("loads forward\nloads relay\nrelay-program /usr/lib/systemd/systemd-socket-proxyd\n")
	case "start":
		p.steer(parseInput(p.stdin), p.args[1], nil)
	case "await":
		p.awaitSteering()
	case "stop":
		p.apiPort = nil
	default:
		return p.unmodelled("the verb " + p.args[0])
	}
	return nil
}

// checkForwarding precedes a window's stop of the API server.
func (n *Node) checkForwarding() {
	c := n.cluster
	others := slices.DeleteFunc(slices.Clone(c.Nodes), func(other *Node) bool {
		return other == n || !other.exists(apiServerManifest)
	})
	hideable := len(others) > 1 || len(others) == 1 && c.topology.ExternalEtcd
	if s := n.steering(); hideable && c.mishap.IsZero() && len(c.struck) == 0 &&
		(s == nil || s.trial || c.apiServerAt(s.peer) == nil || isBalancer(s.peer) || s.peer == n.at(apiPort)) {
		c.violate(ClientsRefused, "on %s", n.Name)
	}
}

// stopServing is pkg/controlplane/retire.sh. Its command is "sh GUARD_SCRIPT delete NAME PATH...", or
// "sh -c TEXT replace NAME SOURCE PATH".
func stopServing(p *process) error {
	server, input := p.container(kubeadm.APIServer), parseInput(p.stdin)
	p.steerAway(input)
	var err error
	if p.args[2] == "-c" {
		err = p.replaceUnderGuard(p.args[5], p.args[6], p.args[7])
	} else {
		err = p.callGuard(p.args[3], p.args[4], p.args[5:])
	}
	if err != nil {
		p.apiPort = nil
		return exitError{1, err.Error()}
	}
	if server != nil && !p.within(32*time.Second, func() bool { return p.container(kubeadm.APIServer) != server }) {
		server.pod.stop(p.cause)
	}
	if input.get("forwards") == "" {
		p.apiPort = nil
	}
	return nil
}

// replaceUnderGuard is pkg/guard/replace.sh.
func (p *process) replaceUnderGuard(name, source, path string) error {
	if g := p.guards[name]; g == nil || g.state != armed && g.state != held {
		return errors.New("guard " + name + " no longer exists")
	}
	p.write(path, p.read(source), 0o600)
	return nil
}
