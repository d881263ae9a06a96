package admission

import (
	"fmt"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// Cluster is what the rules need from kubeadm's ClusterConfiguration.
// The zero value stands for a configuration that cannot be read.
type Cluster struct {
	known bool
	// gateOn: the cluster's kubeadm reads a node's instance file.
	gateOn bool
	// gateSet: the configuration turns the gate on by name, so older releases read that file too.
	gateSet bool
	// neverReads: the cluster's kubeadm ignores the annotation.
	neverReads bool
}

// NewCluster fails for a version that cpjoin does not know.
func NewCluster(kubernetesVersion string, featureGates map[string]bool) (Cluster, error) {
	release, err := kubeadm.ReleaseOf(kubernetesVersion)
	if err != nil {
		return Cluster{}, err
	}
	return Cluster{
		known:      true,
		gateOn:     release.GateEnabled(kubeadm.GateNodeLocalCRISocket, featureGates),
		gateSet:    featureGates[kubeadm.GateNodeLocalCRISocket],
		neverReads: release.NeverReadsCRISocketAnnotation(),
	}, nil
}

// VersionCanProve reports whether a node's version alone can show its annotation to be stale.
func (c Cluster) VersionCanProve() bool { return c.neverReads }

// FileCanProve reports whether any node's instance file can show its annotation to be stale.
func (c Cluster) FileCanProve() bool { return c.gateOn }

// ReadsInstanceFile reports whether the kubeadm of the cluster, and that of a node on this version,
// both take the socket from the instance file.
func (c Cluster) ReadsInstanceFile(kubeletVersion string) bool {
	release, err := kubeadm.ReleaseOf(kubeletVersion)
	if err != nil || !c.gateOn {
		return false
	}
	var gates map[string]bool
	if c.gateSet {
		gates = map[string]bool{kubeadm.GateNodeLocalCRISocket: true}
	}
	return release.GateEnabled(kubeadm.GateNodeLocalCRISocket, gates)
}

// Node is what the rules need from a Node.
type Node struct {
	Annotations map[string]string
	// KubeletVersion is the one that the Node reports. It may be "", which proves nothing.
	KubeletVersion string
}

// MutateNode removes a stale CRI-socket annotation, and warns whoever removes one too early.
// old is the zero Node on create, and for a Node that is not being written.
func (p Policy) MutateNode(cluster Cluster, old, node Node) Decision {
	_, present := node.Annotations[kubeadm.CRISocketAnnotation]
	oldSocket, wasPresent := old.Annotations[kubeadm.CRISocketAnnotation]
	if !present && !wasPresent {
		return Decision{}
	}
	stale, why := cluster.judge(node)
	remove := Decision{Reason: CRISocketRemoved, Action: Remove, Key: kubeadm.CRISocketAnnotation}
	switch {
	case !present && stale:
		return Decision{}
	case !present:
		if cluster.gateOn {
			why += " (ignore this if kubeadm upgrade removed it, since that writes the file)"
		}
		return Decision{Reason: CRISocketRemovedEarly, Action: Warn, Message: fmt.Sprintf(
			"kubeadm upgrade may fail on this node without annotation %s=%s: %s",
			kubeadm.CRISocketAnnotation, oldSocket, why)}
	case stale && p.Removal != RemoveNever:
		remove.Message = fmt.Sprintf("removed the stale annotation %s: %s", remove.Key, why)
		return p.limit(remove)
	case cluster.known && p.Removal == RemoveAlways:
		remove.Message = fmt.Sprintf("removed annotation %s=%s, as removal is set to always, although %s",
			remove.Key, node.Annotations[remove.Key], why)
		return p.limit(remove)
	}
	return Decision{Reason: CRISocketKept, Action: Count, Message: why}
}

// judge says whether the annotation is provably stale on this node, and why or why not.
func (c Cluster) judge(node Node) (stale bool, why string) {
	if !c.known {
		return false, "the cluster's kubeadm configuration cannot be read"
	}
	if c.neverReads {
		if release, err := kubeadm.ReleaseOf(node.KubeletVersion); err == nil &&
			release.NeverReadsCRISocketAnnotation() {
			return true, "kubeadm no longer reads it at this version"
		}
	}
	if !c.gateOn {
		return false, "kubeadm's feature gate " + kubeadm.GateNodeLocalCRISocket + " is off"
	}
	if node.Annotations[kubeadm.CRISocketMarker] != kubeadm.CRISocketMarkerV1 {
		return false, "nothing has seen " + kubeadm.KubeletInstanceConfig + " on the node"
	}
	return true, "kubeadm reads " + kubeadm.KubeletInstanceConfig + " on this node"
}
