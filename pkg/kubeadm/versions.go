// Package kubeadm holds what cpjoin knows about kubeadm: facts per Kubernetes minor, file paths,
// annotation formats and configuration types. It talks to nothing.
package kubeadm

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"
)

// The versions of kubeadm's configuration API that a supported release writes.
const (
	V1beta3 = "kubeadm.k8s.io/v1beta3"
	V1beta4 = "kubeadm.k8s.io/v1beta4"
)

// The kubeadm feature gates that change what cpjoin does.
const (
	GateLocalMode          = "ControlPlaneKubeletLocalMode"
	GateNodeLocalCRISocket = "NodeLocalCRISocket"
	GateRootless           = "RootlessControlPlane"
	GateECDSA              = "PublicKeysECDSA"
)

// Release is what differs between Kubernetes minors.
type Release struct {
	Minor uint
	// ConfigAPI is the newest configuration API that this kubeadm reads without a flag.
	ConfigAPI string
	// Tags are those of the newest patch release of this minor that cpjoin knows.
	Tags ImageTags
}

// ImageTags are the tags that one release's kubeadm has built in. Other patch releases may have others.
type ImageTags struct{ Version, Etcd, DNS, Pause string }

// releases has one row for each supported minor, oldest first.
var releases = []Release{
	{30, V1beta3, ImageTags{"v1.30.3", "3.5.12-0", "v1.11.1", "3.9"}},
	{31, V1beta4, ImageTags{"v1.31.4", "3.5.15-0", "v1.11.3", "3.10"}},
	{32, V1beta4, ImageTags{"v1.32.3", "3.5.16-0", "v1.11.3", "3.10"}},
	{33, V1beta4, ImageTags{"v1.33.4", "3.5.21-0", "v1.12.0", "3.10"}},
	{34, V1beta4, ImageTags{"v1.34.3", "3.6.5-0", "v1.12.1", "3.10.1"}},
	{35, V1beta4, ImageTags{"v1.35.4", "3.6.6-0", "v1.13.1", "3.10.1"}},
	{36, V1beta4, ImageTags{"v1.36.3", "3.6.8-0", "v1.14.2", "3.10.2"}},
	{37, V1beta4, ImageTags{"v1.37.2", "3.7.0-0", "v1.14.6", "3.10.2"}},
}

// earlierTags has the other patch releases whose tags are known, oldest first.
var earlierTags = map[uint][]ImageTags{34: {
	{"v1.34.0", "3.6.4-0", "v1.12.1", "3.10.1"},
	{"v1.34.1", "3.6.4-0", "v1.12.1", "3.10.1"},
	{"v1.34.2", "3.6.5-0", "v1.12.1", "3.10.1"},
}}

// patchDNSTags lists all of CoreDNS's tags for each minor that changed it in a patch release.
var patchDNSTags = map[uint][]string{30: {"v1.11.1", "v1.11.3"}, 31: {"v1.11.1", "v1.11.3"}}

// The supported Kubernetes minors.
var OldestMinor, NewestMinor = releases[0].Minor, releases[len(releases)-1].Minor

// Feature is something that all releases have from some minor on. Its value is that minor.
type Feature uint

// The features that change what cpjoin does.
const (
	// CertificateValidity is certificateValidityPeriod. Before it, kubeadm issues only for a year.
	CertificateValidity Feature = 31
	CoreDNSPatches      Feature = 31
	// failCgroupV1 is that setting of the kubelet, and failCgroupV1ByDefault turns it on.
	failCgroupV1          Feature = 31
	failCgroupV1ByDefault Feature = 35
	// UpgradePhases are those of `upgrade apply`, and that of `upgrade node` for add-ons.
	UpgradePhases Feature = 32
	// StrictEncryptionConfig means that the API server refuses an unknown field in that file, and StrictServerConfigs
	// in those for admission, egress and tracing.
	StrictEncryptionConfig Feature = 31
	StrictServerConfigs    Feature = 32
	// WorkersNeedCRISocket means that `upgrade node` fails on a worker whose CRI socket it cannot find.
	WorkersNeedCRISocket Feature = 34
	// NamedProbePorts means that CoreDNS's probes name their ports.
	NamedProbePorts Feature = 34
	// NoPauseFlag means that the kubelet will not start with --pod-infra-container-image,
	// which kubeadm wrote until then.
	NoPauseFlag Feature = 35
	// EmptyKubeletFlags means that kubeadm can upgrade a node whose KubeletFlags holds no flag.
	EmptyKubeletFlags Feature = 36
	KubeProxyPatches  Feature = 37
	// criV1Required means that the kubelet refuses a container runtime without CRI v1.
	criV1Required Feature = 26
	// runtimeConfigExpected deprecates a runtime without the CRI call RuntimeConfig, and runtimeConfigRequired refuses
	// it. KEP 4033 has put the refusal off twice, from 1.36 and from 1.37. Check it when adding 1.38.
	runtimeConfigExpected Feature = 35
	runtimeConfigRequired Feature = 38
)

// In reports whether a minor has the feature.
func (f Feature) In(minor uint) bool { return minor >= uint(f) }

// EtcdFloor is the patch release that every member of one etcd minor needs before any goes on to the next.
type EtcdFloor struct {
	// Tag is the one that etcd's makers ask for, and Least an earlier one that is safe too.
	Tag, Least string
}

// EtcdFloors is by etcd minor. 3.5.26 has the fix for removed members that come back, and later patches add only
// tools for v2 data, which cpjoin searches for anyway.
var EtcdFloors = map[uint]EtcdFloor{5: {"3.5.32-0", "3.5.26-0"}, 6: {"3.6.11-0", "3.6.11-0"}}

// LastEtcdWithV2 is the last etcd minor that starts on data of the v2 API.
const LastEtcdWithV2 = 5

// gateLife gives the minors in which a feature gate changed. Zero means never.
type gateLife struct{ added, defaultOn, locked, removed uint }

var gates = map[string]gateLife{
	GateLocalMode:                      {added: 31, defaultOn: 33, locked: 35, removed: 36},
	GateNodeLocalCRISocket:             {added: 32, defaultOn: 34, locked: 36, removed: 37},
	"WaitForAllControlPlaneComponents": {added: 30, defaultOn: 33, locked: 34, removed: 35},
	"EtcdLearnerMode":                  {added: 27, defaultOn: 29, locked: 32, removed: 33},
	"UpgradeAddonsBeforeControlPlane":  {added: 28, removed: 31},
	GateECDSA:                          {added: 19, removed: 37},
	GateRootless:                       {added: 22},
}

// ReleaseOf returns the facts for a version such as "v1.33.4", or an error that names the supported range.
func ReleaseOf(kubernetesVersion string) (Release, error) {
	parsed, err := version.ParseGeneric(kubernetesVersion)
	if err != nil {
		return Release{}, fmt.Errorf("%q is not a Kubernetes version", kubernetesVersion)
	}
	for _, release := range releases {
		if parsed.Major() == 1 && parsed.Minor() == release.Minor {
			return release, nil
		}
	}
	return Release{}, fmt.Errorf("this cpjoin supports Kubernetes 1.%d to 1.%d, not %d.%d",
		OldestMinor, NewestMinor, parsed.Major(), parsed.Minor())
}

// GateRemovedIn returns the first minor whose kubeadm rejects the gate, and false if there is none.
func GateRemovedIn(gate string) (uint, bool) {
	removed := gates[gate].removed
	return removed, removed != 0
}

// TagsOf returns the tags of one of this minor's patch releases, such as "v1.34.1", if they are known.
func (r Release) TagsOf(version string) (ImageTags, bool) {
	for _, tags := range earlierTags[r.Minor] {
		if tags.Version == version {
			return tags, true
		}
	}
	return r.Tags, r.Tags.Version == version
}

// TaggedVersions lists the patch releases that TagsOf knows.
func (r Release) TaggedVersions() (versions []string) {
	for _, tags := range earlierTags[r.Minor] {
		versions = append(versions, tags.Version)
	}
	return append(versions, r.Tags.Version)
}

// DNSTags lists the tags that this minor's patch releases are known to give CoreDNS.
func (r Release) DNSTags() []string {
	if tags, changed := patchDNSTags[r.Minor]; changed {
		return slices.Clone(tags)
	}
	return []string{r.Tags.DNS}
}

// HasGate reports whether this kubeadm accepts the gate in its configuration.
func (r Release) HasGate(gate string) bool {
	life, known := gates[gate]
	return known && r.Minor >= life.added && !r.reached(life.removed)
}

// GateEnabled reports whether this kubeadm behaves as with the gate on, given the cluster's featureGates.
// A gate that graduated stays on after its removal.
func (r Release) GateEnabled(gate string, configured map[string]bool) bool {
	life := gates[gate]
	if r.reached(life.locked) {
		return true
	}
	if !r.HasGate(gate) {
		return false
	}
	if on, set := configured[gate]; set {
		return on
	}
	return r.reached(life.defaultOn)
}

// KubeletUsesLocalAPIServer reports whether a control-plane kubelet belongs on its own API server.
// cpjoin does this on releases older than the gate too, unless the cluster has said no.
func (r Release) KubeletUsesLocalAPIServer(configured map[string]bool) bool {
	on, set := configured[GateLocalMode]
	return on || !set || r.reached(gates[GateLocalMode].locked)
}

// NeverReadsCRISocketAnnotation reports whether this kubeadm ignores the annotation whatever is on the node.
func (r Release) NeverReadsCRISocketAnnotation() bool {
	return r.reached(gates[GateNodeLocalCRISocket].removed)
}

// RemovesCRISocketAnnotation reports whether this kubeadm's upgrade takes the annotation off its Node.
// The minor that added the gate does not.
func (r Release) RemovesCRISocketAnnotation(configured map[string]bool) bool {
	return r.Minor > gates[GateNodeLocalCRISocket].added && r.GateEnabled(GateNodeLocalCRISocket, configured) &&
		!r.NeverReadsCRISocketAnnotation()
}

func (r Release) reached(minor uint) bool { return minor != 0 && r.Minor >= minor }
