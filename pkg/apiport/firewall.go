package apiport

import (
	"regexp"
	"slices"
)

// These read the output of both `nft list chain` and `iptables -S FORWARD`, without its indentation.
var (
	chainStart = regexp.MustCompile(`(?m)^(chain |-P FORWARD )`)
	// dropsAll matches a policy, or a rule without a condition. The start of its chain has been cut off.
	dropsAll = regexp.MustCompile(`(?m)policy drop|\ADROP$|` +
		`^-A FORWARD (-m comment --comment ("[^"]*"|\S+) )?-j (DROP|REJECT)|` +
		`^(counter( packets \d+ bytes \d+)? |log( prefix "[^"]*"| level \w+| flags \w+)* )*(drop|reject)\b`)
	// firewalld has such a rule.
	passesTranslated = regexp.MustCompile(
		`(?m)^ct status dnat accept$|^-A FORWARD -m conntrack --ctstate \S*DNAT\S* -j ACCEPT$`)
)

// DropsForwarded reports whether one of a node's forward chains drops the connections that it does not know.
func DropsForwarded(chains string) bool {
	return slices.ContainsFunc(chainStart.Split(chains, -1), func(chain string) bool {
		return dropsAll.MatchString(chain) && !passesTranslated.MatchString(chain)
	})
}
