# The rows of docs/tested.md, in order. `make tested` writes the page.
# A test is its directory under test/, and its name as `go test -v` prints it.
# A row with no test has `why` in place of `test` and `shows`.

# Whole lives
- test: e2e/smoke TestSmoke
  cluster: "1+2"
  shows: Promotion, upgrade and removal, with the webhook
- test: e2e/versions TestMatrixEveryMinor/1.30
  cluster: "1.30"
  shows: "`node`, `remove`, `certs renew`, `config apply`, `migrate-config`, webhook, upgrade to the next minor; a longer timeout lasts"
- test: e2e/versions TestMatrixEveryMinor/1.31
  cluster: "1.31"
  shows: Likewise
- test: e2e/versions TestMatrixEveryMinor/1.32
  cluster: "1.32"
  shows: Likewise
- test: e2e/versions TestMatrixEveryMinor/1.33
  cluster: "1.33"
  shows: Likewise
- test: e2e/versions TestMatrixEveryMinor/1.34
  cluster: "1.34"
  shows: Likewise
- test: e2e/versions TestMatrixEveryMinor/1.35
  cluster: "1.35"
  shows: Likewise
- test: e2e/versions TestMatrixEveryMinor/1.36
  cluster: "1.36"
  shows: Likewise
- test: e2e/versions TestMatrixEveryMinor/1.37
  cluster: "1.37"
  shows: Likewise, without the upgrade
- test: e2e/versions TestMatrixDualStack
  cluster: Dual-stack, a registry
  shows: Promotion, upgrade, renewal and removal
- test: e2e/versions TestMatrixUpgradeIPv6ExternalCA
  cluster: IPv6, external CA
  shows: Upgrade
- test: e2e/compat TestMatrixFinishesAnEarlierRelease
  cluster: "1+1"
  shows: Resuming an earlier release's killed commands

# Whole machines, and slow ones
- test: e2e/machine TestMatrixMachine/worker
  cluster: "QEMU: Debian 13, cgroup v2, AppArmor, swap, noexec /var, firewall"
  shows: A worker's upgrade, `migrate-config`, `config apply`, `reboot`
- test: e2e/machine TestMatrixMachine/power_cuts
  cluster: Likewise
  shows: Real power cuts as a worker's file, guard or binaries are written
- test: e2e/machine TestMatrixMachine/containerd_2
  cluster: Likewise
  shows: A worker with containerd 2
- test: e2e/machine TestMatrixMachine/control_plane
  cluster: Likewise
  shows: Promotion, renewal and removal, with etcd's timeouts raised
- test: e2e/machine TestMatrixSELinux
  cluster: QEMU, SELinux enforcing, [kubelet and runtime unconfined](lab.md)
  shows: A worker's change, upgrade and reboot keep its labels; a confined runtime is refused
- test: e2e/slow TestMatrixLargeEtcd
  cluster: 2 GB in etcd
  shows: Promotion with a snapshot; upgrade with neither that nor etcd's patch step
- test: e2e/slow TestMatrixQuarterCore
  cluster: A quarter-core node
  shows: Promotion; upgrade without etcd's patch step

# node
- test: e2e/node TestLivedInCluster
  cluster: 1+3, manual edits, ECDSA, patches
  shows: Checks; rollback after failures and signals; resuming after a kill
- test: e2e/node TestMatrixVersions
  cluster: 1.30, 1.31, 1.34, 1.37
  shows: Promotion with no failed request; plain kubeadm takes over
- test: e2e/node TestMatrixSeveralMembers
  cluster: "1+2"
  shows: Likewise; checks for dead members and differing nodes
- test: e2e/node TestMatrixIPv6
  cluster: IPv6
  shows: Promotion; the forwarding check
- test: e2e/node TestMatrixExternalEtcd
  cluster: External etcd
  shows: Promotion; refusing an unreachable etcd
- test: e2e/node TestMatrixExternalCA
  cluster: External CA
  shows: Promotion; listing missing certificates
- test: e2e/node TestMatrixGatesAndReboot
  cluster: Non-default feature gates
  shows: Resuming after a kill and a power cut
- test: e2e/node TestMatrixNewerKubeadm
  cluster: 1.37, older certificate
  shows: Creating the `kubeadm:apiserver-kubelet-client` binding

# status, certs and remove
- test: e2e/lifecycle TestLifecycle
  cluster: "3+1"
  shows: "`status`; a resumed renewal with no failed request; `remove`, its rollback, replacing a dead machine"
- test: e2e/lifecycle TestMatrixStatus
  cluster: 3+0, IPv6, external etcd
  shows: "`status` and `endpoints --watch` with broken nodes"
- test: e2e/lifecycle TestMatrixCertsExternalEtcd
  cluster: 1.37, 1+0, IPv6, external etcd
  shows: Renewal, its rollback, `--write-kubeconfig`
- test: e2e/lifecycle TestMatrixCertsExternalCA
  cluster: 1.31, external CA
  shows: Renewal is refused
- test: e2e/lifecycle TestMatrixCertsShortLived
  cluster: "1.31"
  shows: "`certificateValidityPeriod`; resuming after SIGINT"
- test: e2e/lifecycle TestMatrixGiveUpAPromotion
  cluster: "1+2"
  shows: Abandoning a killed promotion
- test: e2e/lifecycle TestMatrixKubeletRemembersADenial
  cluster: "3+0"
  shows: Checks while a kubelet caches a denial
- test: e2e/lifecycle TestMatrixTwoDeadOfFive
  cluster: Five members
  shows: Removing two dead members
- test: e2e/lifecycle TestMatrixRemoveWithExternalEtcd
  cluster: 1.37, IPv6, external etcd
  shows: "`node --new`; removing the first node"
- test: e2e/lifecycle TestMatrixKeepalived
  cluster: keepalived static pods
  shows: "`endpoint set`, promotion, renewal and removal"

# Restarts
- test: e2e/unnoticed TestNoClientNoticesARestart
  cluster: "3+1"
  shows: No request fails in renewal, removal or promotion; only one kind of 503 is retried
- test: e2e/lifecycle TestMatrixNoRequestFailsAtAVirtualAddress
  cluster: 3+0, keepalived
  shows: No request to the VIP fails during renewal
- test: e2e/apiport TestForward
  cluster: None
  shows: Forwarding with nft and iptables, IPv4 and IPv6
- test: e2e/apiport TestRelayThroughAFirewallThatAdmitsOnlyTheAPI
  cluster: None
  shows: Relaying behind a firewall
- test: e2e/apiport TestATrialSteersOnlyItsSource
  cluster: None
  shows: Probing the forwarding leaves other clients alone
- test: e2e/apiport TestRefuseAndHold
  cluster: None
  shows: Refusing or holding new connections only

# upgrade
- test: e2e/upgrade TestUpgrade
  cluster: 3+1, CoreDNS, PodDisruptionBudget
  shows: "`plan`, `diff`, hooks; no failed request or lost write"
- test: e2e/upgrade TestMatrixTwoMinors
  cluster: 1.32, 1+0
  shows: Two minors at once; `--binaries`, patches, `--keep-edits`
- test: e2e/upgrade TestMatrixTo135
  cluster: 1.34 to 1.35, 1+1
  shows: "`--control-plane-only`, then the worker"
- test: e2e/upgrade TestMatrixTo137
  cluster: 1.36 to 1.37, 1+0
  shows: etcd through 3.6.15 to 3.7
- test: e2e/upgrade TestMatrixFailures
  cluster: "3+0"
  shows: Failing hook, blocked drain, rollback, resuming from another workstation
- test: e2e/upgrade TestMatrixRollbackOfOneNode
  cluster: "1+0"
  shows: Rollback across an etcd minor
- test: e2e/upgrade TestMatrixKubeadmStrategy
  cluster: "1+0"
  shows: "`--strategy=kubeadm`"
- test: e2e/upgrade TestMatrixExternalEtcd
  cluster: 2+0, external etcd
  shows: Upgrade with no failed request
- test: e2e/upgrade TestMatrixTwoMembersAndDeadWorker
  cluster: "2+1"
  shows: Consent to lose quorum; a dead worker follows later
- test: e2e/upgrade TestMatrixPreparedWorkers
  cluster: 1+3, two zones
  shows: "`prepare`, with a damaged copy"
- test: e2e/upgrade TestMatrixApt
  cluster: 1+2, apt
  shows: Switching repositories, with holds
- test: e2e/trial TestMatrixTrials
  cluster: "1+0"
  shows: "[Upgrade rehearsals](rehearsals.md); drains"
- test: e2e/release TestRelease
  cluster: "1+0"
  shows: Mirrors, `--binaries`, wrong checksums; apt and its failures
- test: e2e/release TestMatrixRelease
  cluster: "1+0"
  shows: Relayed downloads, interrupted uploads, unusable disks
- test: e2e/release TestMatrixDnf
  cluster: Debian's dnf 4
  shows: Installing, with version locks and unsigned packages
- test: e2e/release TestMatrixDnf5
  cluster: Debian testing's dnf 5
  shows: Likewise
- test: e2e/images TestImages
  cluster: "1+1"
  shows: "`images list`; `images pull` from a registry"
- test: e2e/images TestTableAgreesWithKubeadm
  cluster: None
  shows: Image tags match kubeadm 1.33 and 1.34
- test: e2e/images TestMatrixTableAgreesWithKubeadm
  cluster: None
  shows: Likewise for the other minors

# config, reboot and history
- test: e2e/upgrade TestConfiguration
  cluster: "3+1"
  shows: "`config view` and `apply`; auditing, encryption, bad input"
- test: e2e/upgrade TestMatrixMaintenance
  cluster: 1.34, 3+1
  shows: Key rotation, other settings, rollback, `reboot`, patch downgrade, `history`

# endpoint set
- test: e2e/endpoint TestFromOneNodeToThree
  cluster: 1+3, no endpoint
  shows: "`endpoint set`, resumed; promotion; losing the first node"
- test: e2e/endpoint TestMatrixChangeOnThreeNodes
  cluster: 1.34, 3+1
  shows: From an address to a name, with interruptions
- test: e2e/endpoint TestMatrixFirstEndpoint
  cluster: 1.31, IPv6; 1.37, external etcd
  shows: Setting a first endpoint

# migrate-config
- test: e2e/migrate TestMigrateThenUpgradeWithKubeadm
  cluster: "1+2"
  shows: "`migrate-config`, a rollback, then plain `kubeadm upgrade`"
- test: e2e/migrate TestMatrixOldKubeadmOnOneNode
  cluster: 1.31, 1+0
  shows: Annotation repair; rolling back etcd's failed restart
- test: e2e/migrate TestMatrixRepairOnThreeControlPlaneNodes
  cluster: Three members
  shows: Annotation repair with no failed request
- test: e2e/configfile TestKubeadmReadsTheSameAfterMigration
  cluster: None
  shows: kubeadm reads migrated and original files alike
- test: e2e/configfile TestKubeadmWritesTheSameManifests
  cluster: None
  shows: Both give the same manifests
- test: e2e/configfile TestKubeadmAcceptsWhatItRejectedBefore
  cluster: None
  shows: Rejected files are accepted once migrated

# etcd and rescue
- test: e2e/recovery TestBackUpAndRescue
  cluster: "3+0"
  shows: Snapshots, defragmentation, NOSPACE; a killed rescue of lost quorum
- test: e2e/recovery TestMatrixRescueOnEtcd35
  cluster: "3+0"
  shows: Likewise; broken files, expired certificates, restoring, a new machine
- test: e2e/recovery TestMatrixRescueOnEtcd36
  cluster: 1.34, 3+0
  shows: Likewise on etcd 3.6
- test: e2e/recovery TestMatrixRestoreAfterUpgrade
  cluster: "1+0"
  shows: Restoring an etcd 3.5 snapshot on 3.6
- test: e2e/recovery TestMatrixBackUpAnExternalEtcd
  cluster: External etcd
  shows: Snapshot and defragmentation; restoring is refused
- test: e2e/recovery TestMatrixAWorkersExpiredKubelet
  cluster: "1+1"
  shows: "[Recovering](recovery.md) an expired kubelet certificate"

# Clusters that have been lived in
- test: e2e/livedin TestMatrixLivedInKubelet
  cluster: Over 40 kubelet changes
  shows: Only harmful ones are refused
- test: e2e/livedin TestMatrixLivedInPods
  cluster: Broken static pods
  shows: Each is refused
- test: e2e/livedin TestMatrixLivedInRestarts
  cluster: 1+0, unusual settings
  shows: Resumed renewal, rollbacks, upgrade
- test: e2e/livedin TestMatrixLivedInJoin
  cluster: Firewalls, full node, HAProxy pods
  shows: Promotion, its refusals and rollback
- test: e2e/livedin TestMatrixLivedInRemove
  cluster: Copied secrets, an installer
  shows: Removal deletes the secrets; refusals
- test: e2e/livedin TestMatrixLivedInAddOns
  cluster: Edited CoreDNS and kube-proxy
  shows: Upgrade matches `diff`; crashing pods are rolled back
- test: e2e/livedin TestMatrixLivedInHost
  cluster: "`maxPods`, disk pressure, apt pins"
  shows: No workload is displaced

# Faults
- test: e2e/faults TestSample
  cluster: "2+1"
  shows: One random [fault](faults.md) in each of four commands
- test: e2e/faults TestFaultsAtEveryStep/one-to-two
  cluster: 1–2 members
  shows: "`node` and `remove`, with a fault at every step"
- test: e2e/faults TestFaultsAtEveryStep/two-to-three
  cluster: 2–3 members
  shows: Likewise, with power cuts
- test: e2e/faults TestFaultsAtEveryStep/migrate
  cluster: Three members
  shows: "`migrate-config`, with a fault at every step"
- test: e2e/faults TestFaultsAtEveryStep/certs
  cluster: Three members
  shows: "`certs renew`, likewise"
- test: e2e/faults TestFaultsAtEveryStep/endpoint
  cluster: "3+1"
  shows: "`endpoint set`, likewise"
- test: e2e/faults TestFaultsAtEveryStep/upgrade-worker
  cluster: "1+1"
  shows: Worker upgrade, likewise
- test: e2e/faults TestFaultsAtEveryStep/upgrade-control-plane
  cluster: Three members
  shows: Control-plane upgrade, likewise

# The webhook
- test: e2e/webhook TestWebhook
  cluster: Two nodes, Helm 4
  shows: All three modes; no call fails across CA rotations
- test: e2e/webhook TestMatrixUpgradeWithTheWebhookUp
  cluster: Two nodes
  shows: A worker's annotation survives `kubeadm upgrade`
- test: e2e/webhook TestMatrixEveryReplicaDown
  cluster: Two nodes
  shows: Join, upgrade and reboot while the webhook hangs
- test: e2e/webhook TestMatrixHelm3AndCertManager
  cluster: Helm 3.19, cert-manager 1.21 without its webhook
  shows: Chart lifecycle; a reissued certificate

# Installing, and the test rigs
- test: e2e/install TestMatrixKrew
  cluster: linux/amd64
  shows: Reproducible archives; installing with krew
- test: e2e/install TestMatrixGoInstall
  cluster: None
  shows: "`go install`"
- test: contract TestMatrixRealEtcd
  cluster: None
  shows: Real etcd behaves like [the simulator's](simulator.md)
- test: lab TestMatrixLab
  cluster: Each lab variant
  shows: The cluster works as configured

# What has no test
- cluster: Real hardware, arm64, other distributions, CRI-O
  why: The lab is one amd64 machine with Debian and containerd
- cluster: A loader in `/lib64` on arm64; an image pull of over 10 minutes; SELinux on a control-plane node
  why: The first two have only unit tests, and the last has none
- cluster: macOS and Windows workstations, Windows workers
  why: The lab has neither system; the plugin is only compiled for them
- cluster: kube-vip, EKS, k3s, KMS providers
  why: The lab has none of them. The EKS, k3s and KMS checks have only unit or simulator tests
- cluster: dl.k8s.io, pkgs.k8s.io, registry.k8s.io, proxies
  why: The lab is offline and serves stand-ins for those sites
- cluster: Whole upgrades through dnf, other managers' holds, needrestart, wget
  why: The nodes use apt; the holds are tested only with stand-ins
- cluster: Any command and topology not paired above, such as an upgrade behind keepalived
  why: No test combines them
- cluster: >-
    `static-pod-path`, missing tools, `endpoint-proxied`; two clusters sharing a CA; `images` on NotReady nodes; `status`
    with expiring certificates, unready components, unreachable nodes or no API server
  why: Unit tests only
- cluster: >-
    `upgrade` with `--max-unavailable 2`, `-l`, `--no-drain`, power-cycling hooks, SIGINT on a worker, proxy variables,
    a replaced kubeadm or edited `kubeadm-config`
  why: No automated cluster test
- cluster: >-
    `remove` with a returning dead machine, missing mirror pods or `endpoint-no-stand-in`; `endpoint set` with a worker
    off, no kube-proxy or over four nodes
  why: Likewise
- cluster: >-
    `node --new` on 1.30; `migrate-config` with `-l` or drop-ins; `images` with packages or credentials; `status` with
    expired locks or other versions; `rescue` onto a new machine with encryption; helper pods in another namespace
  why: Likewise
