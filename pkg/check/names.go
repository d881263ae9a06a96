package check

// Name identifies a check in output and in --ignore-checks. Names never change.
type Name string

// waivable holds every check, and whether --ignore-checks may name it.
var waivable = map[Name]bool{}

func optional(name Name) Name {
	waivable[name] = true
	return name
}

func mandatory(name Name) Name {
	waivable[name] = false
	return name
}

// Checks of access to the cluster and its nodes.
var (
	Permissions          = mandatory("permissions")
	HelperRefused        = mandatory("helper-refused")
	HelperImage          = mandatory("helper-image")
	HelperStart          = mandatory("helper-start")
	HelperExec           = mandatory("helper-exec")
	NodeTools            = mandatory("node-tools")
	InterruptedOperation = optional("interrupted-operation")
)

// Checks of the cluster.
var (
	NotKubeadm         = mandatory("not-kubeadm")
	ClusterAPI         = optional("cluster-api")
	UnsupportedVersion = mandatory("unsupported-version")
	MixedVersions      = optional("mixed-versions")
	Rootless           = mandatory("rootless-control-plane")
	EndpointMissing    = mandatory("endpoint-missing")
	EndpointMismatch   = optional("endpoint-mismatch")
	EndpointIsNode     = optional("endpoint-is-node")
	SharedNodeAddress  = optional("extra-args-address")
)

// Checks of a node.
var (
	NodeUnknown      = mandatory("node-unknown")
	NodeNotReady     = mandatory("node-not-ready")
	NodeOS           = mandatory("node-os")
	KubeadmVersion   = optional("kubeadm-version")
	KubeletVersion   = optional("kubelet-version")
	CPUs             = optional("cpus")
	Memory           = optional("memory")
	Ports            = optional("ports")
	Forwarding       = optional("ip-forwarding")
	ClockSkew        = optional("clock-skew")
	StaticPodPath    = mandatory("static-pod-path")
	LeftoverFiles    = mandatory("leftover-files")
	AdvertiseAddress = mandatory("advertise-address")
	Images           = optional("images")
	ExternalCA       = mandatory("external-ca")
)

// Checks of etcd.
var (
	EtcdHealth       = mandatory("etcd-health")
	EtcdAlarm        = mandatory("etcd-alarm")
	EtcdOrphanMember = mandatory("etcd-member-without-node")
	EtcdLearner      = mandatory("etcd-learner")
	EtcdPeerPort     = mandatory("etcd-peer-port")
	EtcdIdentity     = mandatory("etcd-identity")
	EtcdDataDir      = mandatory("etcd-data-dir")
	EtcdEvenMembers  = optional("etcd-even-members")
	EtcdExternal     = optional("etcd-external")
)

// Checks of what a new node takes over from its peers.
var (
	Render           = mandatory("render")
	PeersDiffer      = optional("peers-differ")
	CarryOver        = optional("carry-over")
	CertificateNames = optional("certificate-names")
	SharedFiles      = mandatory("shared-files")
)
