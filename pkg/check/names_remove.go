package check

// Checks of a removal.
var (
	LastControlPlane   = mandatory("last-control-plane")
	EtcdQuorum         = mandatory("etcd-quorum")
	NodeIsEndpoint     = mandatory("node-is-endpoint")
	NodeAlive          = mandatory("node-alive")
	KeysLeft           = mandatory("keys-left")
	VirtualAddress     = optional("virtual-address")
	EndpointNoStandIn  = optional("endpoint-no-stand-in")
	AddressStillNeeded = optional("address-in-use")
	LastCopy           = optional("last-copy")
)

// Installer is the check for a cluster that Kubespray or its like manages.
var Installer = optional("installer")
