package apiport

import (
	"fmt"
	"slices"
	"strings"
)

// kube-proxy translates at priority -100.
var nftChains = map[chain]struct{ name, hook string }{
	arrivingEarly: {"arriving-early", "nat hook prerouting priority -110"},
	arrivingLate:  {"arriving-late", "nat hook prerouting priority -90"},
	sentEarly:     {"sent-early", "nat hook output priority -110"},
	sentLate:      {"sent-late", "nat hook output priority -90"},
	leaving:       {"leaving", "nat hook postrouting priority 90"},
	diverted:      {"diverted", "filter hook prerouting priority -80"},
	delivered:     {"delivered", "filter hook input priority -10"},
}

// NFTables returns the commands for `nft -f`. They make a table named cpjoin for each address family that needs one.
func (r Rules) NFTables() []string {
	var commands []string
	for _, each := range r.list() {
		family, in := "ip", nftChains[each.chain]
		if each.to.Addr().Is6() {
			family = "ip6"
		}
		for _, command := range []string{
			"add table " + family + " cpjoin",
			fmt.Sprintf("add chain %s cpjoin %s { type %s; }", family, in.name, in.hook),
			fmt.Sprintf("add rule %s cpjoin %s %s %s", family, in.name, nftMatch(family, each), r.nftAction(each)),
		} {
			if !slices.Contains(commands, command) {
				commands = append(commands, command)
			}
		}
	}
	return commands
}

func nftMatch(family string, each rule) string {
	if each.chain == leaving {
		return fmt.Sprintf("meta l4proto tcp ct status dnat ct original %s daddr %s ct original proto-dst %d",
			family, each.to.Addr(), each.to.Port())
	}
	words := []string{
		fmt.Sprintf("%s daddr %s tcp dport %d tcp flags & (syn | ack) == syn", family, each.to.Addr(), each.to.Port()),
	}
	if each.from.IsValid() {
		words = append(words, family+" saddr "+each.from.String())
	}
	if each.held {
		words = append(words, "fib daddr type local")
	}
	switch {
	case each.direct && each.chain == sentLate:
		words = append(words, "meta skuid != 0")
	case each.direct:
		words = append(words, `iifname != "lo"`)
	}
	return strings.Join(words, " ")
}

func (r Rules) nftAction(each rule) string {
	return map[action]string{
		toPeer: "dnat to " + r.Peer.String(), masquerade: "masquerade",
		toRelay: "tproxy to " + r.relayFor(each).String(),
		reset:   "reject with tcp reset", drop: "drop",
	}[each.action]
}
