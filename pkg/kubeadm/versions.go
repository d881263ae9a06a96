// Package kubeadm holds what cpjoin knows about kubeadm: facts per Kubernetes minor, file paths,
// annotation formats and configuration types. It talks to nothing.
package kubeadm

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"
)

// The supported Kubernetes minors.
const (
	OldestMinor = 30
	NewestMinor = 37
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
)

// Release is what differs between Kubernetes minors.
type Release struct {
	Minor uint
	// ConfigAPI is the newest configuration API that this kubeadm reads without a flag.
	ConfigAPI string
	// PauseTag is the sandbox image that this kubeadm names.
	PauseTag string
}

var releases = []Release{
	{Minor: 30, ConfigAPI: V1beta3, PauseTag: "3.9"},
	{Minor: 31, ConfigAPI: V1beta4, PauseTag: "3.10"},
	{Minor: 32, ConfigAPI: V1beta4, PauseTag: "3.10"},
	{Minor: 33, ConfigAPI: V1beta4, PauseTag: "3.10"},
	{Minor: 34, ConfigAPI: V1beta4, PauseTag: "3.10.1"},
	{Minor: 35, ConfigAPI: V1beta4, PauseTag: "3.10.1"},
	{Minor: 36, ConfigAPI: V1beta4, PauseTag: "3.10.2"},
	{Minor: 37, ConfigAPI: V1beta4, PauseTag: "3.10.2"},
}

// gateLife gives the minors in which a feature gate changed. Zero means never.
type gateLife struct{ added, defaultOn, locked, removed uint }

var gates = map[string]gateLife{
	GateLocalMode:                      {added: 31, defaultOn: 33, locked: 35, removed: 36},
	GateNodeLocalCRISocket:             {added: 32, defaultOn: 34, locked: 36, removed: 37},
	"WaitForAllControlPlaneComponents": {added: 30, defaultOn: 33, locked: 34, removed: 35},
	"EtcdLearnerMode":                  {added: 27, defaultOn: 29, locked: 32, removed: 33},
	"UpgradeAddonsBeforeControlPlane":  {added: 28, removed: 31},
	"PublicKeysECDSA":                  {added: 19, removed: 37},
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
	return r.Minor > gates[GateNodeLocalCRISocket].added && r.GateEnabled(GateNodeLocalCRISocket, configured) && !r.NeverReadsCRISocketAnnotation()
}

func (r Release) reached(minor uint) bool { return minor != 0 && r.Minor >= minor }
