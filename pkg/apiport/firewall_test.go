package apiport

import "testing"

func TestAFirewallThatDropsWhatItDoesNotKnowIsSeen(t *testing.T) {
	const (
		nft      = "chain through {\ntype filter hook forward priority filter; policy accept;\n"
		iptables = "-P FORWARD ACCEPT\n-A FORWARD "
		passes   = nft + "ct status dnat accept\nreject with icmpx admin-prohibited\n"
	)
	for chains, want := range map[string]bool{
		"chain through {\ntype filter hook forward priority filter; policy drop;": true,

		nft:          false,
		nft + "drop": true,
		nft + `counter packets 3 bytes 180 log prefix "last " drop`: true,
		nft + "ct state invalid counter packets 0 bytes 0 drop":     false,

		passes:                     false,
		passes + "-P FORWARD DROP": true,

		iptables + "-j REJECT --reject-with icmp-host-prohibited": true,
		iptables + `-m comment --comment "all else" -j DROP`:      true,
		iptables + "-m conntrack --ctstate INVALID -j DROP":       false,
	} {
		if got := DropsForwarded(chains); got != want {
			t.Errorf("got %t for\n%s", got, chains)
		}
	}
}
