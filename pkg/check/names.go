package check

// Name identifies a check in output and in --ignore-checks. Names never change.
type Name string

// waivable holds every check, and whether --ignore-checks may name it.
var waivable = map[Name]bool{}

func canIgnore(name Name) Name {
	waivable[name] = true
	return name
}

func cannotIgnore(name Name) Name {
	waivable[name] = false
	return name
}

// Checks of access to the cluster and its nodes.
var (
	Permissions          = cannotIgnore("permissions")
	HelperRefused        = cannotIgnore("helper-refused")
	HelperImage          = cannotIgnore("helper-image")
	HelperStart          = cannotIgnore("helper-start")
	HelperExec           = cannotIgnore("helper-exec")
	NodeTools            = cannotIgnore("node-tools")
	NodeFull             = cannotIgnore("node-full")
	InterruptedOperation = canIgnore("interrupted-operation")
)

// Checks of the cluster.
var (
	NotKubeadm         = cannotIgnore("not-kubeadm")
	ClusterAPI         = canIgnore("cluster-api")
	Installer          = canIgnore("installer")
	UnsupportedVersion = cannotIgnore("unsupported-version")
	MixedVersions      = canIgnore("mixed-versions")
	VersionSkew        = cannotIgnore("version-skew")
	Rootless           = cannotIgnore("rootless-control-plane")
	RemovedAPIsCalled  = canIgnore("removed-apis")
	AddOns             = cannotIgnore("add-ons")
	Corefile           = canIgnore("corefile")
	DrainBlocked       = canIgnore("drain-blocked")
	LastControlPlane   = cannotIgnore("last-control-plane")
	RestartOutage      = cannotIgnore("restart-outage")
	APIForwarding      = canIgnore("api-forwarding")
)

// Checks of the endpoint.
var (
	EndpointMissing      = cannotIgnore("endpoint-missing")
	EndpointMismatch     = canIgnore("endpoint-mismatch")
	EndpointIsNode       = canIgnore("endpoint-is-node")
	EndpointUnresolved   = canIgnore("endpoint-unresolved")
	EndpointUnreachable  = cannotIgnore("endpoint-unreachable")
	EndpointIsService    = cannotIgnore("endpoint-is-service")
	EndpointCertificate  = cannotIgnore("endpoint-certificate")
	EndpointConfig       = cannotIgnore("endpoint-config")
	EndpointNodeSkipped  = canIgnore("endpoint-node-skipped")
	EndpointProxied      = canIgnore("endpoint-proxied")
	EndpointOtherAddress = cannotIgnore("endpoint-other-address")
	EndpointStillNamed   = cannotIgnore("endpoint-still-named")
	EndpointNoStandIn    = canIgnore("endpoint-no-stand-in")
	NodeIsEndpoint       = cannotIgnore("node-is-endpoint")
	VirtualAddress       = canIgnore("virtual-address")
	AddressStillNeeded   = canIgnore("address-in-use")
	HAProxyBackends      = canIgnore("haproxy-backends")
)

// Checks of a node and its machine.
var (
	NodeUnknown         = cannotIgnore("node-unknown")
	NodeNotReady        = cannotIgnore("node-not-ready")
	NodeSilent          = canIgnore("node-silent")
	NodeAlive           = cannotIgnore("node-alive")
	NodeSkipped         = cannotIgnore("node-skipped")
	NodeOS              = cannotIgnore("node-os")
	NodeCapacity        = canIgnore("node-capacity")
	CPUs                = canIgnore("cpus")
	Memory              = canIgnore("memory")
	DiskSpace           = canIgnore("free-disk")
	CgroupV1            = canIgnore("cgroup-v1")
	ContainerRuntimeAge = canIgnore("container-runtime")
	Ports               = canIgnore("ports")
	APIPort             = canIgnore("api-port")
	KubeletPort         = canIgnore("kubelet-port")
	Forwarding          = canIgnore("ip-forwarding")
	ClockSkew           = canIgnore("clock-skew")
	AdvertiseAddress    = cannotIgnore("advertise-address")
	Boot                = canIgnore("boot")
	LeftoverFiles       = cannotIgnore("leftover-files")
)

// Checks of binaries, packages and images.
var (
	KubeadmVersion   = canIgnore("kubeadm-version")
	KubeletVersion   = canIgnore("kubelet-version")
	KubeadmPreflight = canIgnore("kubeadm-preflight")
	Binaries         = cannotIgnore("binaries")
	PackageDowngrade = canIgnore("package-downgrade")
	Images           = canIgnore("images")
	ImageTags        = cannotIgnore("image-tags")
)

// Checks of the kubelet.
var (
	KubeletStart        = canIgnore("kubelet-start")
	KubeletAdmission    = canIgnore("kubelet-admission")
	KubeletFiles        = cannotIgnore("kubelet-files")
	KubeletConfigUnused = canIgnore("kubelet-config-unused")
	StaticPodPath       = cannotIgnore("static-pod-path")
	CRISocketOverridden = cannotIgnore("cri-socket-overridden")
	CRISocketKept       = cannotIgnore("cri-socket-kept")
)

// Checks of static pods.
var (
	MirrorPodMissing   = canIgnore("mirror-pod-missing")
	ManifestMissing    = canIgnore("manifest-missing")
	AnnotationMissing  = canIgnore("annotation-missing")
	AnnotationWrong    = canIgnore("annotation-wrong")
	EndpointAnnotation = cannotIgnore("endpoint-annotation")
	ComponentNotReady  = canIgnore("component-not-ready")
	OneTimeFlag        = cannotIgnore("one-time-flag")
	RejectedFlags      = canIgnore("rejected-flags")
	StaticPodFiles     = canIgnore("static-pod-files")
	StaticPodManifest  = canIgnore("static-pod-manifest")
	StaticPodAddress   = canIgnore("static-pod-address")
	EncryptionKey      = canIgnore("encryption-key")
	EncryptionChange   = cannotIgnore("encryption-change")
	EncryptionDropped  = canIgnore("encryption-dropped")
	Render             = cannotIgnore("render")
	HandEdits          = cannotIgnore("hand-edits")
	EditedImage        = canIgnore("edited-image")
	PeersDiffer        = canIgnore("peers-differ")
	CarryOver          = canIgnore("carry-over")
)

// Checks of etcd.
var (
	EtcdHealth       = cannotIgnore("etcd-health")
	EtcdAlarm        = cannotIgnore("etcd-alarm")
	EtcdOrphanMember = cannotIgnore("etcd-member-without-node")
	EtcdLearner      = cannotIgnore("etcd-learner")
	EtcdPeerPort     = cannotIgnore("etcd-peer-port")
	EtcdIdentity     = cannotIgnore("etcd-identity")
	EtcdDataDir      = cannotIgnore("etcd-data-dir")
	EtcdEvenMembers  = canIgnore("etcd-even-members")
	EtcdExternal     = canIgnore("etcd-external")
	EtcdV2Data       = canIgnore("etcd-v2-data")
	EtcdQuorum       = cannotIgnore("etcd-quorum")
	EtcdTrial        = cannotIgnore("etcd-trial")
	EtcdVersion      = canIgnore("etcd-version")
	EtcdTwoMembers   = canIgnore("etcd-two-members")
	EtcdQuota        = canIgnore("etcd-quota")
)

// Checks of a rescue.
var (
	MemberAnswers   = cannotIgnore("member-answers")
	MemberMayStart  = canIgnore("member-may-start")
	MemberBehind    = canIgnore("member-behind")
	SnapshotRefused = cannotIgnore("snapshot")
	SnapshotCluster = canIgnore("snapshot-cluster")
	NoRoom          = cannotIgnore("no-room")
	BeyondRescue    = cannotIgnore("beyond-rescue")
)

// Checks of certificates and keys.
var (
	ExternalCA          = cannotIgnore("external-ca")
	AuthorityExpires    = canIgnore("authority-expiry")
	CertificatesExpire  = canIgnore("certificate-expiry")
	CertificateNames    = canIgnore("certificate-names")
	CertificateKept     = canIgnore("certificate-kept")
	CertificateNotInUse = canIgnore("certificate-not-in-use")
	CertificateUnread   = canIgnore("certificate-unread")
	KubeconfigIdentity  = cannotIgnore("kubeconfig-identity")
	SharedFiles         = cannotIgnore("shared-files")
	KeysLeft            = cannotIgnore("keys-left")
	LastCopy            = canIgnore("last-copy")
)

// Checks of kubeadm's configuration.
var (
	SharedNodeAddress = canIgnore("extra-args-address")
	ConfigMigration   = cannotIgnore("config-migration")
	ConfigKeptOld     = cannotIgnore("config-kept-old")
	ConfigOutdated    = cannotIgnore("config-outdated")
	ConfigChange      = cannotIgnore("config-change")
	ConfigFile        = cannotIgnore("config-file")
	ConfigOmits       = canIgnore("config-omits")
)
