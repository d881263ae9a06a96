package join

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

var (
	vrrpMaster    = regexp.MustCompile(`(?m)^(\s*state\s+)MASTER\b`)
	vrrpPriority  = regexp.MustCompile(`(?m)^(\s*priority\s+)(\d+)`)
	vrrpInterface = regexp.MustCompile(`(?m)^\s*interface\s+(\S+)`)
	vrrpUnicast   = regexp.MustCompile(`(?m)^\s*unicast_peer\b`)
	// Lines on which an address is the node's own, rather than a backend's.
	ownAddressLine = regexp.MustCompile(`(?m)^\s*(bind|unicast_src_ip|mcast_src_ip)\s.*$`)
)

// endpointConfigProblem says why a keepalived or haproxy file cannot serve on this node, if it cannot.
func (c *candidate) endpointConfigProblem(config []byte, from *peer) string {
	if vrrpUnicast.Match(config) {
		return "lists its VRRP peers, so a copy would make two nodes hold the VIP"
	}
	for _, line := range ownAddressLine.FindAll(config, -1) {
		if staticpod.MentionsAddress(string(line), from.identity.Endpoint.Addr()) {
			return "binds to that node's own address"
		}
	}
	for _, match := range vrrpInterface.FindAllSubmatch(config, -1) {
		if !c.Machine.Interfaces[string(match[1])] {
			return fmt.Sprintf("uses the interface %s, which this node lacks", match[1])
		}
	}
	return ""
}

// adaptedForEndpoint makes a keepalived config that of a backup with a lower priority, so that the new
// node does not take the virtual address from a healthy peer. Other files are unchanged.
func adaptedForEndpoint(config []byte) []byte {
	if !strings.Contains(string(config), "vrrp_instance") {
		return config
	}
	config = vrrpMaster.ReplaceAll(config, []byte("${1}BACKUP"))
	return vrrpPriority.ReplaceAllFunc(config, func(line []byte) []byte {
		parts := vrrpPriority.FindSubmatch(line)
		priority, _ := strconv.Atoi(string(parts[2]))
		return fmt.Appendf(nil, "%s%d", parts[1], max(priority-1, 1))
	})
}
