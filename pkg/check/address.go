package check

import (
	"fmt"
	"net/netip"

	"github.com/cpjoin/cpjoin/pkg/cluster"
)

// UnusableAddress reports an advertise address that cannot work. taken maps addresses in use to who has them.
func UnusableAddress(machine cluster.Machine, address, peer netip.Addr, taken map[netip.Addr]string) Findings {
	const cure = "pass --advertise-address with an address of this node that the other control-plane nodes can reach"
	problem := ""
	switch _, own := machine.Addresses[address]; {
	case !address.IsValid():
		problem = fmt.Sprintf("it has no route to the control plane at %s", peer)
	case taken[address] != "":
		problem = fmt.Sprintf("its advertise address %s is a duplicate: it belongs to %s", address, taken[address])
	case !address.IsGlobalUnicast():
		problem = fmt.Sprintf("%s is not an address that other machines can use", address)
	case address.Is4() != peer.Is4():
		problem = fmt.Sprintf("%s is not of the same IP family as the control plane at %s", address, peer)
	case !own:
		problem = fmt.Sprintf("%s is on none of its interfaces", address)
	default:
		return nil
	}
	return AdvertiseAddress.Block(machine.Name, problem, cure)
}
