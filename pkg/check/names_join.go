package check

// Checks of what a promotion does to the rest of the cluster.
var (
	EndpointUnresolved = optional("endpoint-unresolved")
	APIPort            = optional("api-port")
	KubeletPort        = optional("kubelet-port")
	NodeCapacity       = optional("node-capacity")
	HAProxyBackends    = optional("haproxy-backends")
)
