package check

// Checks of a new controlPlaneEndpoint.
var (
	EndpointUnreachable  = mandatory("endpoint-unreachable")
	EndpointIsService    = mandatory("endpoint-is-service")
	EndpointCertificate  = mandatory("endpoint-certificate")
	EndpointConfig       = mandatory("endpoint-config")
	EndpointNodeSkipped  = optional("endpoint-node-skipped")
	EndpointProxied      = optional("endpoint-proxied")
	EndpointOtherAddress = mandatory("endpoint-other-address")
	EndpointStillNamed   = mandatory("endpoint-still-named")
)
