package check

// Checks of what an upgrade would run into.
var (
	VersionSkew         = mandatory("version-skew")
	DrainBlocked        = optional("drain-blocked")
	RemovedAPIsCalled   = optional("removed-apis")
	CertificatesExpire  = optional("certificate-expiry")
	DiskSpace           = optional("free-disk")
	CgroupV1            = optional("cgroup-v1")
	ContainerRuntimeAge = optional("container-runtime")
)
