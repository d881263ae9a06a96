package check

// Name identifies a check in output and in --ignore-checks. Names never change.
type Name string

// topic is the heading under which docs/checks.md lists a check.
type topic string

const (
	aboutAccess       topic = "Access to the cluster and its nodes"
	aboutCluster      topic = "The cluster"
	aboutEndpoint     topic = "The control-plane endpoint"
	aboutNodes        topic = "Nodes"
	aboutBinaries     topic = "Binaries, packages and images"
	aboutKubelet      topic = "The kubelet"
	aboutStaticPods   topic = "Static pods"
	aboutEtcd         topic = "etcd"
	aboutRescue       topic = "Rescue"
	aboutCertificates topic = "Certificates and keys"
	aboutConfig       topic = "kubeadm's configuration"
)

// description is a check's entry in docs/checks.md, which `make reference` writes.
type description struct {
	name    Name
	topic   topic
	meaning string
}

var (
	// waivable holds every check, and whether --ignore-checks may name it.
	waivable = map[Name]bool{}
	// descriptions holds every check, in the order of this file.
	descriptions []description
)

func (t topic) canIgnore(name Name, meaning string) Name { return t.define(name, meaning, true) }

func (t topic) cannotIgnore(name Name, meaning string) Name { return t.define(name, meaning, false) }

func (t topic) define(name Name, meaning string, canIgnore bool) Name {
	waivable[name] = canIgnore
	descriptions = append(descriptions, description{name, t, meaning})
	return name
}

// Checks of access to the cluster and its nodes.
var (
	Permissions = aboutAccess.cannotIgnore("permissions",
		"You lack RBAC permissions that the command needs.")
	HelperRefused = aboutAccess.cannotIgnore("helper-refused",
		"Pod Security or another admission policy refuses the privileged helper pod.")
	HelperImage = aboutAccess.cannotIgnore("helper-image",
		"The helper pod's image cannot be pulled.")
	HelperStart = aboutAccess.cannotIgnore("helper-start",
		"The helper pod does not start, or it exits.")
	HelperExec = aboutAccess.cannotIgnore("helper-exec",
		"Exec into the helper pod fails, often because a kubelet serving certificate is unapproved.")
	NodeTools = aboutAccess.cannotIgnore("node-tools",
		"The node lacks a required binary, a directory is missing or read-only, or SELinux confines the helper pod.")
	NodeFull = aboutAccess.cannotIgnore("node-full",
		"The node has no room for a helper pod without displacing a workload.")
	InterruptedOperation = aboutAccess.canIgnore("interrupted-operation",
		"An earlier run left unfinished work that this command would not finish.")
)

// Checks of the cluster.
var (
	NotKubeadm = aboutCluster.cannotIgnore("not-kubeadm",
		"kubeadm did not create the cluster (EKS, k3s), or did not join the node.")
	ClusterAPI = aboutCluster.canIgnore("cluster-api",
		"Cluster API manages the nodes and would revert the change.")
	Installer = aboutCluster.canIgnore("installer",
		"Kubespray, KubeOne, KubeKey or sealos manages the cluster and may revert the change.")
	UnsupportedVersion = aboutCluster.cannotIgnore("unsupported-version",
		"The Kubernetes version is outside 1.30 to 1.37.")
	MixedVersions = aboutCluster.canIgnore("mixed-versions",
		"An API server's version differs from the one in `kubeadm-config`.")
	VersionSkew = aboutCluster.cannotIgnore("version-skew",
		"The upgrade would go back a minor version, or violate the version skew policy: API servers within one minor, "+
			"kubelets no newer and at most three minors behind.")
	Rootless = aboutCluster.cannotIgnore("rootless-control-plane",
		"The unsupported alpha feature gate `RootlessControlPlane` is on.")
	RemovedAPIsCalled = aboutCluster.canIgnore("removed-apis",
		"Since an API server started, a client has called an API that the target removes.")
	AddOns = aboutCluster.cannotIgnore("add-ons",
		"CoreDNS or kube-proxy cannot be read or upgraded safely, or a pinned kube-proxy would be more than three "+
			"minors behind.")
	Corefile = aboutCluster.canIgnore("corefile",
		"The Corefile cannot be migrated, or the new CoreDNS does not start with it.")
	DrainBlocked = aboutCluster.canIgnore("drain-blocked",
		"A PodDisruptionBudget, an `emptyDir` volume or a pod without a controller would stop the drain.")
	LastControlPlane = aboutCluster.cannotIgnore("last-control-plane",
		"No other reachable control-plane node would remain.")
	RestartOutage = aboutCluster.cannotIgnore("restart-outage",
		"Warns that API requests may fail or wait during a restart.")
	APIForwarding = aboutCluster.canIgnore("api-forwarding",
		"The node cannot hand its API traffic to other control-plane nodes during a restart or defragmentation.")
)

// Checks of the endpoint.
var (
	EndpointMissing = aboutEndpoint.cannotIgnore("endpoint-missing",
		"The cluster has no `controlPlaneEndpoint`.")
	EndpointMismatch = aboutEndpoint.canIgnore("endpoint-mismatch",
		"The endpoint disagrees with `cluster-info` or with a serving certificate.")
	EndpointIsNode = aboutEndpoint.canIgnore("endpoint-is-node",
		"Warns that the endpoint leads to one node only.")
	EndpointUnresolved = aboutEndpoint.canIgnore("endpoint-unresolved",
		"Warns that a node cannot resolve the endpoint's name.")
	EndpointUnreachable = aboutEndpoint.cannotIgnore("endpoint-unreachable",
		"From a node, the new endpoint does not resolve, does not answer, or is another cluster.")
	EndpointIsService = aboutEndpoint.cannotIgnore("endpoint-is-service",
		"The new endpoint is in the Service subnet, so it would depend on kube-proxy.")
	EndpointCertificate = aboutEndpoint.cannotIgnore("endpoint-certificate",
		"The API server's certificate cannot be reissued, or kubeadm before 1.31 would shorten its life.")
	EndpointConfig = aboutEndpoint.cannotIgnore("endpoint-config",
		"A ConfigMap or kubeconfig that names the endpoint cannot be edited.")
	EndpointNodeSkipped = aboutEndpoint.canIgnore("endpoint-node-skipped",
		"A worker cannot be changed and would keep the old endpoint.")
	EndpointProxied = aboutEndpoint.canIgnore("endpoint-proxied",
		"kube-proxy would reach the new endpoint through its `HTTPS_PROXY`.")
	EndpointOtherAddress = aboutEndpoint.cannotIgnore("endpoint-other-address",
		"Warns that a kubeconfig names neither the old endpoint nor the new, and stays unchanged.")
	EndpointStillNamed = aboutEndpoint.cannotIgnore("endpoint-still-named",
		"Warns that something else in `kube-system` still names the old endpoint.")
	EndpointNoStandIn = aboutEndpoint.canIgnore("endpoint-no-stand-in",
		"From the node being removed, the endpoint leads to no other API server.")
	NodeIsEndpoint = aboutEndpoint.cannotIgnore("node-is-endpoint",
		"The endpoint is the address or name of the node being removed.")
	VirtualAddress = aboutEndpoint.canIgnore("virtual-address",
		"The node being removed is the VIP's last possible holder, or holds it without a static pod.")
	AddressStillNeeded = aboutEndpoint.canIgnore("address-in-use",
		"Something still uses the address of the node being removed.")
	HAProxyBackends = aboutEndpoint.canIgnore("haproxy-backends",
		"An HAProxy static pod omits an API server, or its configuration cannot be extended safely.")
)

// Checks of a node and its machine.
var (
	NodeUnknown = aboutNodes.cannotIgnore("node-unknown",
		"The named node does not exist, or no suitable node is selected.")
	NodeNotReady = aboutNodes.cannotIgnore("node-not-ready",
		"A node that the command needs is not Ready.")
	NodeSilent = aboutNodes.canIgnore("node-silent",
		"A Ready node's API server and kubelet do not answer. If only one is silent, it warns.")
	NodeAlive = aboutNodes.cannotIgnore("node-alive",
		"`--delete-node` names a node that is still Ready.")
	NodeSkipped = aboutNodes.cannotIgnore("node-skipped",
		"Warns that a node is skipped because it is not Ready or runs Windows.")
	NodeOS = aboutNodes.cannotIgnore("node-os",
		"The node runs Windows.")
	NodeCapacity = aboutNodes.canIgnore("node-capacity",
		"The kubelet would preempt workloads to make room for the control plane's static pods.")
	CPUs = aboutNodes.canIgnore("cpus",
		"The node has fewer than 2 CPUs.")
	Memory = aboutNodes.canIgnore("memory",
		"The node has less than 1700 MiB of memory.")
	DiskSpace = aboutNodes.canIgnore("free-disk",
		"A file system has too little free space for the operation.")
	CgroupV1 = aboutNodes.canIgnore("cgroup-v1",
		"The node uses cgroup v1, which kubelets from 1.35 refuse unless `failCgroupV1` is false.")
	ContainerRuntimeAge = aboutNodes.canIgnore("container-runtime",
		"containerd is older than 1.6. Warns of CRI-O behind the target and, from 1.35, containerd before 2.0.")
	Ports = aboutNodes.canIgnore("ports",
		"A port that a control-plane component needs is in use.")
	APIPort = aboutNodes.canIgnore("api-port",
		"Another node cannot connect to the new API server's port.")
	KubeletPort = aboutNodes.canIgnore("kubelet-port",
		"The node cannot reach a kubelet that other control-plane nodes can.")
	Forwarding = aboutNodes.canIgnore("ip-forwarding",
		"IP forwarding is off for an address family that the cluster uses.")
	ClockSkew = aboutNodes.canIgnore("clock-skew",
		"The node's clock is more than 5 seconds from a control-plane node's.")
	AdvertiseAddress = aboutNodes.cannotIgnore("advertise-address",
		"The address is a duplicate, not the node's, of the wrong family, or has no route.")
	Boot = aboutNodes.canIgnore("boot",
		"A service, mount or swap setting would keep the node from returning after a reboot.")
	LeftoverFiles = aboutNodes.cannotIgnore("leftover-files",
		"The node has control-plane manifests but is not a complete control-plane node.")
)

// Checks of binaries, packages and images.
var (
	KubeadmVersion = aboutBinaries.canIgnore("kubeadm-version",
		"kubeadm is missing, or its minor version is not the cluster's. A different patch release only warns.")
	KubeletVersion = aboutBinaries.canIgnore("kubelet-version",
		"The running or installed kubelet is of the wrong minor version.")
	KubeadmPreflight = aboutBinaries.canIgnore("kubeadm-preflight",
		"The new kubeadm's `upgrade node phase preflight` reports an error.")
	Binaries = aboutBinaries.cannotIgnore("binaries",
		"kubeadm, kubelet or kubectl is missing, or cannot be fetched, verified or replaced.")
	PackageDowngrade = aboutBinaries.canIgnore("package-downgrade",
		"The package manager would later reinstall an older kubelet.")
	Images = aboutBinaries.canIgnore("images",
		"A required image is not on the node and cannot be pulled.")
	ImageTags = aboutBinaries.cannotIgnore("image-tags",
		"The release's etcd, CoreDNS and pause tags are unknown or uncertain.")
)

// Checks of the kubelet.
var (
	KubeletStart = aboutKubelet.canIgnore("kubelet-start",
		"The kubelet would not start again with its unit, configuration and credentials.")
	KubeletAdmission = aboutKubelet.canIgnore("kubelet-admission",
		"A restarted kubelet would reject pods that are running now.")
	KubeletFiles = aboutKubelet.cannotIgnore("kubelet-files",
		"One of the kubelet's files is missing, or cannot be parsed or edited.")
	KubeletConfigUnused = aboutKubelet.canIgnore("kubelet-config-unused",
		"The kubelet does not read `/var/lib/kubelet/config.yaml`, so changes there have no effect.")
	StaticPodPath = aboutKubelet.cannotIgnore("static-pod-path",
		"The kubelet's `staticPodPath` is not `/etc/kubernetes/manifests`.")
	CRISocketOverridden = aboutKubelet.cannotIgnore("cri-socket-overridden",
		"Warns that a kubelet flag or drop-in overrides the configured CRI socket.")
	CRISocketKept = aboutKubelet.cannotIgnore("cri-socket-kept",
		"Warns that the old CRI socket annotation or flag has to stay.")
)

// Checks of static pods.
var (
	MirrorPodMissing = aboutStaticPods.canIgnore("mirror-pod-missing",
		"A control-plane component has no mirror pod, so kubeadm cannot see it.")
	ManifestMissing = aboutStaticPods.canIgnore("manifest-missing",
		"A control-plane component's static pod manifest is missing or broken.")
	AnnotationMissing = aboutStaticPods.canIgnore("annotation-missing",
		"The API server's or etcd's pod lacks kubeadm's endpoint annotation.")
	AnnotationWrong = aboutStaticPods.canIgnore("annotation-wrong",
		"That annotation is malformed, or disagrees with the component's flags.")
	EndpointAnnotation = aboutStaticPods.cannotIgnore("endpoint-annotation",
		"That annotation's correct value is uncertain, or it cannot be repaired yet.")
	ComponentNotReady = aboutStaticPods.canIgnore("component-not-ready",
		"A control-plane pod is unready or fails `/readyz`. Only warns in its first 45 seconds.")
	OneTimeFlag = aboutStaticPods.cannotIgnore("one-time-flag",
		"etcd still has `--force-new-cluster`, so its next start would drop every other member.")
	RejectedFlags = aboutStaticPods.canIgnore("rejected-flags",
		"A new component or kubelet rejects a flag, feature gate or admission plugin.")
	StaticPodFiles = aboutStaticPods.canIgnore("static-pod-files",
		"A file, certificate or `hostPath` that a component needs is missing, unmounted or invalid.")
	StaticPodManifest = aboutStaticPods.canIgnore("static-pod-manifest",
		"A manifest is invalid, is duplicated (a `.bak`), or still does not run after 45 seconds.")
	StaticPodAddress = aboutStaticPods.canIgnore("static-pod-address",
		"A component could not listen at its address, or reach its API server or etcd.")
	EncryptionKey = aboutStaticPods.canIgnore("encryption-key",
		"The encryption configuration cannot decrypt a stored object. If the file is unchanged since the API server "+
			"started, only 100 Secrets are tried. KMS providers are matched by name only.")
	EncryptionChange = aboutStaticPods.cannotIgnore("encryption-change",
		"A key changes under its old name, or the API servers would have different keys.")
	EncryptionDropped = aboutStaticPods.canIgnore("encryption-dropped",
		"An API server would lose `--encryption-provider-config`. Ignoring this turns encryption off.")
	Render = aboutStaticPods.cannotIgnore("render",
		"kubeadm rejects the configuration or a patch, or a control-plane node lacks a manifest.")
	HandEdits = aboutStaticPods.cannotIgnore("hand-edits",
		"The change would erase manual edits. Pass `--keep-edits` or `--discard-edits`.")
	EditedImage = aboutStaticPods.canIgnore("edited-image",
		"The upgrade would replace an image that was set by hand.")
	PeersDiffer = aboutStaticPods.canIgnore("peers-differ",
		"The control-plane nodes' edits, patches or files disagree. Ignoring this follows the first by name.")
	CarryOver = aboutStaticPods.canIgnore("carry-over",
		"A file, flag, patch or static pod cannot be copied safely to the new node.")
)

// Checks of etcd.
var (
	EtcdHealth = aboutEtcd.cannotIgnore("etcd-health",
		"A member does not answer, or there is no quorum.")
	EtcdAlarm = aboutEtcd.cannotIgnore("etcd-alarm",
		"etcd has raised the NOSPACE or CORRUPT alarm.")
	EtcdOrphanMember = aboutEtcd.cannotIgnore("etcd-member-without-node",
		"A voting member runs on no Node.")
	EtcdLearner = aboutEtcd.cannotIgnore("etcd-learner",
		"A learner remains from a join that did not finish.")
	EtcdPeerPort = aboutEtcd.cannotIgnore("etcd-peer-port",
		"Port 2380 or 2379 is unreachable between control-plane nodes.")
	EtcdIdentity = aboutEtcd.cannotIgnore("etcd-identity",
		"A member's name or peer URL would change, or would be another member's.")
	EtcdDataDir = aboutEtcd.cannotIgnore("etcd-data-dir",
		"A new member's data directory is not empty, or an existing member's is unusable or would change.")
	EtcdEvenMembers = aboutEtcd.canIgnore("etcd-even-members",
		"Warns of an even number of members.")
	EtcdExternal = aboutEtcd.canIgnore("etcd-external",
		"The node cannot reach an external etcd member.")
	EtcdV2Data = aboutEtcd.canIgnore("etcd-v2-data",
		"etcd holds v2 API data, which must go before etcd 3.6.")
	EtcdQuorum = aboutEtcd.cannotIgnore("etcd-quorum",
		"A removal would lose quorum, or `rescue` finds that quorum can still be restored.")
	EtcdTrial = aboutEtcd.cannotIgnore("etcd-trial",
		"The new etcd does not become healthy in the upgrade rehearsal.")
	EtcdVersion = aboutEtcd.canIgnore("etcd-version",
		"etcd needs a patch release before its next minor. Ignoring this skips that step.")
	EtcdTwoMembers = aboutEtcd.canIgnore("etcd-two-members",
		"etcd has two members, so each restart loses quorum and interrupts the API.")
	EtcdQuota = aboutEtcd.canIgnore("etcd-quota",
		"The database is at 85% of its quota. Warns from 60%.")
)

// Checks of a rescue.
var (
	MemberAnswers = aboutRescue.cannotIgnore("member-answers",
		"Another etcd member is running, or the cluster still serves requests.")
	MemberMayStart = aboutRescue.canIgnore("member-may-start",
		"Another member's machine is up or cannot be checked, so its etcd might start.")
	MemberBehind = aboutRescue.canIgnore("member-behind",
		"Another member, or this member's own log, has later writes that would be lost.")
	SnapshotRefused = aboutRescue.cannotIgnore("snapshot",
		"The snapshot is damaged, from another cluster or too new, or etcd is external.")
	SnapshotCluster = aboutRescue.canIgnore("snapshot-cluster",
		"The snapshot does not say which cluster it is from.")
	NoRoom = aboutRescue.cannotIgnore("no-room",
		"The disk is too full to inspect or replace etcd's data.")
	BeyondRescue = aboutRescue.cannotIgnore("beyond-rescue",
		"The machine has no control plane, a CA has expired, or a repair did not help.")
)

// Checks of certificates and keys.
var (
	ExternalCA = aboutCertificates.cannotIgnore("external-ca",
		"The CA's key is not available, so your CA must issue the certificates.")
	AuthorityExpires = aboutCertificates.canIgnore("authority-expiry",
		"A CA has expired, or expires within `--days` for `certs check`. Warns a year ahead.")
	CertificatesExpire = aboutCertificates.canIgnore("certificate-expiry",
		"A certificate has expired; `status` and `upgrade` warn 90 days ahead. `certs check` uses `--days`, or 92% of "+
			"a rotating kubelet certificate's life.")
	CertificateNames = aboutCertificates.canIgnore("certificate-names",
		"A serving certificate lacks, or would lack, a name that it should have.")
	CertificateKept = aboutCertificates.canIgnore("certificate-kept",
		"Warns that a certificate is not renewed because it outlasts a new one.")
	CertificateNotInUse = aboutCertificates.canIgnore("certificate-not-in-use",
		"A component has not loaded the certificate or kubeconfig that is on disk.")
	CertificateUnread = aboutCertificates.canIgnore("certificate-unread",
		"A certificate cannot be read from its file or port, or `admin.conf` does not work.")
	KubeconfigIdentity = aboutCertificates.cannotIgnore("kubeconfig-identity",
		"A new client certificate would make you a different user.")
	SharedFiles = aboutCertificates.cannotIgnore("shared-files",
		"A CA or service account key is missing, or differs between nodes.")
	KeysLeft = aboutCertificates.cannotIgnore("keys-left",
		"Warns that a secret stays on the removed node.")
	LastCopy = aboutCertificates.canIgnore("last-copy",
		"The node being removed has the last available copy of a CA or service account key.")
)

// Checks of kubeadm's configuration.
var (
	SharedNodeAddress = aboutConfig.canIgnore("extra-args-address",
		"The cluster-wide `extraArgs` contain one node's address or name.")
	ConfigMigration = aboutConfig.cannotIgnore("config-migration",
		"`kubeadm-config` cannot be converted, or its conversion needs your attention.")
	ConfigKeptOld = aboutConfig.cannotIgnore("config-kept-old",
		"Warns that a configuration is not converted, because an older kubeadm may still read it.")
	ConfigOutdated = aboutConfig.cannotIgnore("config-outdated",
		"The upgrade cannot convert the configuration, or kubeadm would not find a CRI socket.")
	ConfigChange = aboutConfig.cannotIgnore("config-change",
		"A setting is unknown or cannot change in place, or `skipPhases` targets 1.30 or 1.31.")
	ConfigFile = aboutConfig.cannotIgnore("config-file",
		"Nothing would read a `--file`, or its path is kubeadm's, etcd's or a directory.")
	ConfigOmits = aboutConfig.canIgnore("config-omits",
		"Your file leaves out a field that the stored ClusterConfiguration sets.")
)
