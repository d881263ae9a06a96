package apiport

import (
	"fmt"
	"strings"
)

// kube-proxy puts its rules at the head of these chains.
var iptablesChains = map[chain]string{
	arrivingEarly: "-t nat -I PREROUTING",
	arrivingLate:  "-t nat -A PREROUTING",
	sentEarly:     "-t nat -I OUTPUT",
	sentLate:      "-t nat -A OUTPUT",
	leaving:       "-t nat -I POSTROUTING",
	diverted:      "-t mangle -I PREROUTING",
	delivered:     "-t filter -I INPUT",
}

// IPTables returns a command line of iptables or ip6tables for each rule. No word needs quoting, and the same line
// with -D for its -I or -A takes the rule away.
func (r Rules) IPTables() []string {
	var commands []string
	for _, each := range r.list() {
		program := "iptables"
		if each.to.Addr().Is6() {
			program = "ip6tables"
		}
		commands = append(commands, fmt.Sprintf("%s -w 5 %s -p tcp %s -m comment --comment cpjoin -j %s",
			program, iptablesChains[each.chain], iptablesMatch(each), r.iptablesTarget(each)))
	}
	return commands
}

func iptablesMatch(each rule) string {
	if each.chain == leaving {
		return fmt.Sprintf("-m conntrack --ctstate DNAT --ctorigdst %s --ctorigdstport %d",
			each.to.Addr(), each.to.Port())
	}
	words := []string{fmt.Sprintf("-d %s --dport %d --syn", each.to.Addr(), each.to.Port())}
	if each.from.IsValid() {
		words = append(words, "-s "+each.from.String())
	}
	if each.held {
		words = append(words, "-m addrtype --dst-type LOCAL")
	}
	switch {
	case each.direct && each.chain == sentLate:
		words = append(words, "-m owner ! --uid-owner 0")
	case each.direct:
		words = append(words, "! -i lo")
	}
	return strings.Join(words, " ")
}

func (r Rules) iptablesTarget(each rule) string {
	return map[action]string{
		toPeer: "DNAT --to-destination " + r.Peer.String(), masquerade: "MASQUERADE",
		toRelay: fmt.Sprintf("TPROXY --on-ip %s --on-port %d", r.relayFor(each).Addr(), r.RelayPort),
		reset:   "REJECT --reject-with tcp-reset", drop: "DROP",
	}[each.action]
}
