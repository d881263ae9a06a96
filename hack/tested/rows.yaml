# The rows of docs/tested.md, in order. `make tested` writes the page.
# A test is its directory under test/, and its name as `go test -v` prints it.
# A row with no test has `why` in place of `test` and `shows`.

# Whole lives
- test: e2e/smoke TestSmoke
  cluster: "1+2"
  shows: A promotion, an upgrade and a removal, with the webhook enforcing
- test: e2e/versions TestMatrixEveryMinor/1.30
  cluster: 1.30, the first stop of one cluster
  shows: >-
    `node`, `remove`, `certs renew`, `config apply`, `migrate-config`, the webhook, and the upgrade to the next minor
- test: e2e/versions TestMatrixEveryMinor/1.31
  cluster: "1.31"
  shows: The same
- test: e2e/versions TestMatrixEveryMinor/1.32
  cluster: "1.32"
  shows: The same
- test: e2e/versions TestMatrixEveryMinor/1.33
  cluster: "1.33"
  shows: The same
- test: e2e/versions TestMatrixEveryMinor/1.34
  cluster: "1.34"
  shows: The same
- test: e2e/versions TestMatrixEveryMinor/1.35
  cluster: "1.35"
  shows: The same
- test: e2e/versions TestMatrixEveryMinor/1.36
  cluster: "1.36"
  shows: The same
- test: e2e/versions TestMatrixEveryMinor/1.37
  cluster: "1.37"
  shows: The same, but for an upgrade
- test: e2e/versions TestMatrixDualStack
  cluster: Dual-stack, pulling from a registry
  shows: "`node`, an upgrade, `certs renew` and `remove`"
- test: e2e/versions TestMatrixUpgradeIPv6ExternalCA
  cluster: IPv6, external CA
  shows: An upgrade
- test: e2e/compat TestMatrixFinishesAnEarlierRelease
  cluster: "1+1"
  shows: Each verb of an earlier release is killed, and this one finishes it

# Whole machines, and slow ones
- test: e2e/machine TestMatrixMachine/worker
  cluster: >-
    A QEMU machine: Debian 13, its own kernel, cgroup v2, systemd's driver, AppArmor, swap, a disk at /var/lib/etcd, a
    noexec /var, a firewall, no nft
  shows: "As a worker: an upgrade, `migrate-config`, `config apply` and `reboot`"
- test: e2e/machine TestMatrixMachine/power_cuts
  cluster: The same
  shows: A real power cut at a guard, at a file and in a swap of binaries; the same command finishes
- test: e2e/machine TestMatrixMachine/containerd_2
  cluster: The same
  shows: As a worker with containerd 2
- test: e2e/machine TestMatrixMachine/control_plane
  cluster: The same
  shows: "`node`'s checks behind the firewall; a promotion, a renewal and the removal, with etcd's timeouts raised"
- test: e2e/machine TestMatrixSELinux
  cluster: A QEMU machine
  shows: "`config apply` and an upgrade of a worker with SELinux enforcing keep its labels"
- test: e2e/slow TestMatrixLargeEtcd
  cluster: 2 GB in etcd
  shows: A promotion and an upgrade
- test: e2e/slow TestMatrixQuarterCore
  cluster: A node with a quarter of a core
  shows: A promotion and an upgrade

# node
- test: e2e/node TestLivedInCluster
  cluster: 1+3; encryption and auditing added by hand, ECDSA, patches
  shows: >-
    The checks; undo after a failing etcd, API server or kubelet, SIGINT and SIGTERM; resume after `kill -9`; four
    members
- test: e2e/node TestMatrixVersions
  cluster: 1.30.3, 1.31.4, 1.34.3, 1.37.2
  shows: One to three members with no failed request; then plain kubeadm takes over
- test: e2e/node TestMatrixSeveralMembers
  cluster: "1+2"
  shows: The same; the checks of a dead member, one with no Node, and peers that differ
- test: e2e/node TestMatrixIPv6
  cluster: IPv6
  shows: Forwarding that is off is found; one to three members
- test: e2e/node TestMatrixExternalEtcd
  cluster: External etcd
  shows: One to three nodes; an unreachable etcd is refused
- test: e2e/node TestMatrixExternalCA
  cluster: External CA
  shows: Missing certificates are named; one to three nodes
- test: e2e/node TestMatrixGatesAndReboot
  cluster: ControlPlaneKubeletLocalMode off, PublicKeysECDSA
  shows: Resume after `kill -9` and a power cut
- test: e2e/node TestMatrixNewerKubeadm
  cluster: 1.37.2, with an older kubeadm's certificate
  shows: Creating the `kubeadm:apiserver-kubelet-client` binding

# status, certs and remove
- test: e2e/lifecycle TestLifecycle
  cluster: "3+1"
  shows: >-
    `status`, with restricted identities and broken nodes; a renewal, killed and finished, with no failed request;
    `remove`: refusals, undo, three members to one and back, a dead machine replaced
- test: e2e/lifecycle TestMatrixStatus
  cluster: 3+0, IPv6, external etcd
  shows: "`status` and `endpoints --watch`, with a missing manifest and a node that is off"
- test: e2e/lifecycle TestMatrixCertsExternalEtcd
  cluster: 1.37.2, one node, IPv6, external etcd
  shows: A renewal; the rollback of a damaged one; `--write-kubeconfig`
- test: e2e/lifecycle TestMatrixCertsExternalCA
  cluster: 1.31.4, external CA
  shows: A renewal is refused; a node that is off
- test: e2e/lifecycle TestMatrixCertsShortLived
  cluster: "1.31.4"
  shows: "`certificateValidityPeriod`; SIGINT and resume"
- test: e2e/lifecycle TestMatrixGiveUpAPromotion
  cluster: "1+2"
  shows: "Giving up a killed promotion: at five points, with its guard fired, and of two nodes"
- test: e2e/lifecycle TestMatrixKubeletRemembersADenial
  cluster: "3+0"
  shows: The checks, while a kubelet remembers that it denied the API servers
- test: e2e/lifecycle TestMatrixTwoDeadOfFive
  cluster: Five members
  shows: Two dead ones are removed, one with no Node
- test: e2e/lifecycle TestMatrixRemoveWithExternalEtcd
  cluster: 1.37.2, IPv6, external etcd
  shows: "`node --new`, and the removal of the first node"
- test: e2e/lifecycle TestMatrixKeepalived
  cluster: keepalived static pods
  shows: "`endpoint set`, a join, a renewal on the address's holder, and its removal"

# Restarts
- test: e2e/unnoticed TestNoClientNoticesARestart
  cluster: 3+1; one node without nft, one that drops forwarded packets
  shows: >-
    No request fails in renewals, killed ones, a removal and a promotion: through balancers that check `/readyz` or
    TCP every 10 s, the Service and a kept connection, with slow writes. Nothing is retried but [one
    503](restarts.md#what-happens)
- test: e2e/lifecycle TestMatrixNoRequestFailsAtAVirtualAddress
  cluster: 3+0, keepalived alone
  shows: "No request fails in a renewal: at the virtual address, on loopback or on a kept connection"
- test: e2e/apiport TestForward
  cluster: None; nft and iptables, IPv4 and IPv6
  shows: The kernel forwards connections to a peer
- test: e2e/apiport TestRelayThroughAFirewallThatAdmitsOnlyTheAPI
  cluster: The same
  shows: Relaying, behind a firewall
- test: e2e/apiport TestATrialSteersOnlyItsSource
  cluster: The same
  shows: A trial leaves other clients alone
- test: e2e/apiport TestRefuseAndHold
  cluster: The same
  shows: New connections are refused or held, and open ones go on

# upgrade
- test: e2e/upgrade TestUpgrade
  cluster: 3+1, CoreDNS, a workload under a budget
  shows: >-
    `plan`, `diff` and the findings; etcd's patch step; hooks; no failed request or lost write; an empty `kubeadm
    upgrade diff`
- test: e2e/upgrade TestMatrixTwoMinors
  cluster: 1.32.3, one node, no add-ons
  shows: Two minors in one command; `--binaries`, remembered patches, `--keep-edits`
- test: e2e/upgrade TestMatrixTo135
  cluster: 1.34.3 to 1.35.4, 1+1
  shows: "`--control-plane-only`, and then the worker"
- test: e2e/upgrade TestMatrixTo137
  cluster: 1.36.3 to 1.37.2, one node
  shows: etcd through 3.6.15 to 3.7
- test: e2e/upgrade TestMatrixFailures
  cluster: "3+0"
  shows: A failing hook, a blocked drain, a rollback, and a resume from another workstation
- test: e2e/upgrade TestMatrixRollbackOfOneNode
  cluster: One node
  shows: A rollback across an etcd minor
- test: e2e/upgrade TestMatrixKubeadmStrategy
  cluster: One node
  shows: "`--strategy=kubeadm`"
- test: e2e/upgrade TestMatrixExternalEtcd
  cluster: 2+0, external etcd
  shows: An upgrade with no failed request
- test: e2e/upgrade TestMatrixTwoMembersAndDeadWorker
  cluster: "2+1"
  shows: Consent to lose quorum; a dead worker is upgraded later
- test: e2e/upgrade TestMatrixPreparedWorkers
  cluster: 1+3 in two zones
  shows: "`prepare`, a damaged copy, and one worker standing for the others"
- test: e2e/upgrade TestMatrixApt
  cluster: 1+2, two under apt
  shows: The repository switch, with holds; `prepare`
- test: e2e/trial TestMatrixTrials
  cluster: One node
  shows: "[The trials](upgrade-trials.md) of 1.34.3's components, etcd, kubelet and Corefile; drains"
- test: e2e/release TestRelease
  cluster: One node
  shows: >-
    A mirror with a password, `--binaries`, a wrong checksum or version; apt with holds, an untrusted key and a failed
    installation
- test: e2e/release TestMatrixRelease
  cluster: One node
  shows: >-
    A relayed download; an upload across a kubelet's restart; a disk that will not do; an unrecognised apt repository
- test: e2e/release TestMatrixDnf
  cluster: Debian's dnf 4
  shows: Staging and installing, with an exclude, a version lock, a disabled repository and an unsigned package
- test: e2e/images TestImages
  cluster: "1+1"
  shows: "`images list`, and `images pull` from a registry"
- test: e2e/images TestTableAgreesWithKubeadm
  cluster: None
  shows: The table of tags agrees with kubeadm 1.33.4 and 1.34.3
- test: e2e/images TestMatrixTableAgreesWithKubeadm
  cluster: None
  shows: The same, with the other minors from 1.30 to 1.37

# config, reboot and history
- test: e2e/upgrade TestConfiguration
  cluster: "3+1"
  shows: "`config view` then `apply`; bad input; auditing and encryption; kubeadm sees no difference"
- test: e2e/upgrade TestMatrixMaintenance
  cluster: 1.34.3, 3+1
  shows: >-
    A key's rotation that is killed; encryption off; new names; the kubelet's and kube-proxy's settings; a rollback;
    `reboot`; back to 1.34.2; a later join; `history`

# endpoint set
- test: e2e/endpoint TestFromOneNodeToThree
  cluster: 1+3, no endpoint
  shows: Refusals; `endpoint set`, killed and finished; `node`; the loss of the first node
- test: e2e/endpoint TestMatrixChangeOnThreeNodes
  cluster: 1.34.3, 3+1
  shows: From an address to a name, with an interrupt, a kill, a missing `ca.key`, and a worker that follows later
- test: e2e/endpoint TestMatrixFirstEndpoint
  cluster: 1.31.4 on IPv6; 1.37.2 with external etcd
  shows: A first endpoint

# migrate-config
- test: e2e/migrate TestMigrateThenUpgradeWithKubeadm
  cluster: "1+2"
  shows: A dry run, a kubelet that goes back, an unreachable node; then plain `kubeadm upgrade`
- test: e2e/migrate TestMatrixOldKubeadmOnOneNode
  cluster: 1.31.4, one node
  shows: Repairing the only API server's annotation; the node undoes a failed restart of etcd
- test: e2e/migrate TestMatrixRepairOnThreeControlPlaneNodes
  cluster: Three members
  shows: Repairing both annotations on etcd's leader, with no failed request
- test: e2e/configfile TestKubeadmReadsTheSameAfterMigration
  cluster: None
  shows: >-
    kubeadm reads a migrated file [as it does the
    original](migrate-config-files.md#compared-with-kubeadm-config-migrate)
- test: e2e/configfile TestKubeadmWritesTheSameManifests
  cluster: None
  shows: It writes the same manifests from both
- test: e2e/configfile TestKubeadmAcceptsWhatItRejectedBefore
  cluster: None
  shows: It accepts the migration of files that it rejected

# etcd and rescue
- test: e2e/recovery TestBackUpAndRescue
  cluster: "3+0"
  shows: >-
    Snapshots, also over a link that is cut; defragmentation with no failed request; NOSPACE; a lost quorum, with the
    rescue killed after each step
- test: e2e/recovery TestMatrixRescueOnEtcd35
  cluster: "3+0"
  shows: The same; broken files, expired certificates, a restored snapshot, a new machine
- test: e2e/recovery TestMatrixRescueOnEtcd36
  cluster: 1.34.3, 3+0
  shows: The same, on etcd 3.6
- test: e2e/recovery TestMatrixRestoreAfterUpgrade
  cluster: One node
  shows: A snapshot of etcd 3.5 is restored after an upgrade to 3.6
- test: e2e/recovery TestMatrixBackUpAnExternalEtcd
  cluster: External etcd
  shows: A snapshot with its keys; `etcd defrag`; the refusal to restore
- test: e2e/recovery TestMatrixAWorkersExpiredKubelet
  cluster: "1+1"
  shows: "[The guide's](recovery.md) commands for an expired kubelet"

# Clusters that have been lived in
- test: e2e/livedin TestMatrixLivedInKubelet
  cluster: Over 40 changes to a running kubelet's machine, unit, files and credentials
  shows: Those that would keep it down are refused, and the harmless ones pass
- test: e2e/livedin TestMatrixLivedInPods
  cluster: A missing file, a copied manifest, v2 keys, `--force-new-cluster`, edited images
  shows: Each is refused
- test: e2e/livedin TestMatrixLivedInRestarts
  cluster: "One node: components on 0.0.0.0, `podLogsDir`, odd certificates"
  shows: A renewal, killed and finished; rollbacks; an upgrade
- test: e2e/livedin TestMatrixLivedInJoin
  cluster: Firewalls, a full node, a name for one node, haproxy static pods
  shows: Refusals; the undo after a late firewall; the last workers are promoted
- test: e2e/livedin TestMatrixLivedInRemove
  cluster: Carried secrets, a dropped encryption key, an installer's marks, a budget that is never lifted
  shows: Refusals; a removal takes the secrets and the backend away
- test: e2e/livedin TestMatrixLivedInAddOns
  cluster: Edited CoreDNS and kube-proxy
  shows: An upgrade changes just what `diff` showed; a wrong Corefile is refused; crashing pods are rolled back
- test: e2e/livedin TestMatrixLivedInHost
  cluster: "`maxPods`, disk pressure, apt pins, a slow link"
  shows: No workload loses its place

# Faults
- test: e2e/faults TestSample
  cluster: "2+1"
  shows: Four commands each get one [fault](faults.md), at a step drawn by a seed
- test: e2e/faults TestFaultsAtEveryStep/one-to-two
  cluster: One member and two
  shows: "`node` and `remove`, with a fault at every step"
- test: e2e/faults TestFaultsAtEveryStep/two-to-three
  cluster: Two members and three
  shows: The same, with power cuts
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
  shows: A worker's upgrade, likewise
- test: e2e/faults TestFaultsAtEveryStep/upgrade-control-plane
  cluster: Three members
  shows: The control plane's upgrade, likewise

# The webhook
- test: e2e/webhook TestWebhook
  cluster: Two nodes, Helm 4
  shows: >-
    A join that fails without it succeeds; the three modes; denials; CRI-socket annotations; no call fails across CA
    rotations and `helm upgrade`; `helm test` and uninstall
- test: e2e/webhook TestMatrixUpgradeWithTheWebhookUp
  cluster: Two nodes
  shows: A worker with no instance file keeps its annotation through `kubeadm upgrade`
- test: e2e/webhook TestMatrixEveryReplicaDown
  cluster: Two nodes
  shows: With every call hanging, a join, an upgrade and a reboot of all nodes succeed
- test: e2e/webhook TestMatrixHelm3AndCertManager
  cluster: One node, Helm 3.19, cert-manager 1.21's controllers without its own webhook
  shows: >-
    Install, `helm test`, upgrade and uninstall; admission through the injected CA; a reissued certificate is served

# Installing, and the test rigs
- test: e2e/install TestMatrixKrew
  cluster: linux/amd64
  shows: "`make dist` gives the same bytes twice; krew installs the archive, which promotes a node"
- test: e2e/install TestMatrixGoInstall
  cluster: None
  shows: "`go install` through a git URL"
- test: contract TestMatrixRealEtcd
  cluster: None
  shows: Real etcd keeps the rules that [the simulator's](simulator.md) does
- test: lab TestMatrixLab
  cluster: Each kind of lab
  shows: It is a working cluster, and what its options say

# What has no test
- cluster: A dynamic loader in /lib64 on arm64
  why: The lab has no such node. The helper pod's second try has a unit test
- cluster: Real hardware; arm64; distributions other than Debian; CRI-O
  why: The lab is one amd64 machine, and makes its nodes from Debian with containerd
- cluster: macOS and Windows workstations; Windows workers
  why: The lab has neither system. The plugin is only built for them
- cluster: kube-vip
  why: The lab has no image of it. A client on loopback asks as it does
- cluster: dl.k8s.io, pkgs.k8s.io, registry.k8s.io; proxies
  why: No route leads out of the lab, which serves stand-ins for those sites
- cluster: EKS and k3s; KMS providers
  why: The lab has none. The checks have unit tests, and KMS runs on the simulator
- cluster: dnf 5; a whole upgrade through dnf; other managers' holds; needrestart; wget
  why: The nodes are Debian's, with apt. In the suite, dnf 5 and the holds are stand-in programs
- cluster: >-
    External etcd with `migrate-config` or the webhook; IPv6 or dual-stack with those or `rescue`; an external CA with
    `remove` or `endpoint set`; an upgrade behind keepalived or haproxy static pods
  why: No test combines them, nor any other command and topology that no row above pairs
- cluster: "`node`: `static-pod-path`, `node-tools`, `--new` on 1.30"
  why: The checks have only unit tests; that version has no test
- cluster: >-
    `remove`: a dead machine that comes back meanwhile, missing mirror pods, a rightful `endpoint-no-stand-in`
  why: No test on a cluster
- cluster: "`upgrade`: proxy variables in manifests"
  why: No test on a cluster
- cluster: >-
    `upgrade`: `--max-unavailable 2`, `-l`, `--no-drain`, a hook that power-cycles, SIGINT in a worker's window, a
    kubeadm replaced beforehand, an edited `kubeadm-config`
  why: Seen to work only outside the suite
- cluster: >-
    `status`: expiring certificates, an unready component, no route to the nodes, `--watch` with no API server, an
    expired lock, other versions
  why: The first four have only unit tests, and the rest none
- cluster: >-
    `endpoint set`: `endpoint-proxied`, two clusters with one CA, a worker that is off, no kube-proxy, more than four
    nodes
  why: The first two have only unit tests, and the rest none
- cluster: "`migrate-config`: `-l`, a `--config-dir` drop-in"
  why: Seen to work only outside the suite
- cluster: "`images`: NotReady nodes, staging from packages, registries with credentials"
  why: The first has only unit tests, and the rest none
- cluster: Helper pods in another namespace
  why: Seen to work only outside the suite, with `remove` and `upgrade plan`
- cluster: "`rescue`: a new machine with encryption"
  why: No test on a cluster
