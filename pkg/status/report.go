// Package status describes a control plane as it stands, and lists its API endpoints. It changes nothing.
package status

import (
	"time"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// Report is the format of `status -o json|yaml`. Fields may be added, but never changed or removed.
// What could not be seen is left out, and named in Unseen.
type Report struct {
	KubernetesVersion    string `json:"kubernetesVersion,omitempty"`
	ControlPlaneEndpoint string `json:"controlPlaneEndpoint,omitempty"`
	ExternalEtcd         bool   `json:"externalEtcd"`
	Nodes                []Node `json:"nodes"`
	// OtherEtcdMembers are those that no node runs: the external ones, or leftovers.
	OtherEtcdMembers []Member       `json:"otherEtcdMembers,omitempty"`
	Tolerance        *Tolerance     `json:"tolerance,omitempty"`
	Operation        Operation      `json:"operation"`
	Findings         check.Findings `json:"findings"`
	Unseen           []Unseen       `json:"unseen"`
	// Inconclusive means that so much is unseen that no finding does not mean no fault.
	Inconclusive bool `json:"inconclusive"`
}

// Condition is how a node or a component is doing.
type Condition string

// The conditions.
const (
	Ready    Condition = "ready"
	NotReady Condition = "not-ready"
	// Silent is a node that does not answer, although Kubernetes has not yet noticed.
	Silent Condition = "silent"
	// Missing is a component that has no mirror pod.
	Missing Condition = "missing"
	Unknown Condition = "unknown"
)

// Node is one control-plane node.
type Node struct {
	Name           string    `json:"name"`
	Condition      Condition `json:"condition"`
	KubeletVersion string    `json:"kubeletVersion,omitempty"`
	KubeadmVersion string    `json:"kubeadmVersion,omitempty"`
	APIEndpoint    string    `json:"apiEndpoint,omitempty"`
	// Components is keyed by name, such as kube-apiserver.
	Components map[string]Component `json:"components"`
	Etcd       *Member              `json:"etcd,omitempty"`
	// KubeletServer is the host and port of the API server that the kubelet uses.
	KubeletServer string `json:"kubeletServer,omitempty"`
	// NearestExpiry is that of the first to expire among the certificates that were seen.
	NearestExpiry *Expiry `json:"nearestExpiry,omitempty"`
}

// Component is one static pod.
type Component struct {
	Condition Condition `json:"condition"`
	// Version is its image's tag.
	Version  string `json:"version,omitempty"`
	Restarts int32  `json:"restarts"`
}

// Member is an etcd member, as etcd itself describes it.
type Member struct {
	Name string `json:"name"`
	ID   string `json:"id"`
	// Role is "voter" or "learner".
	Role          string `json:"role"`
	Leader        bool   `json:"leader"`
	Healthy       bool   `json:"healthy"`
	Version       string `json:"version,omitempty"`
	DatabaseBytes int64  `json:"databaseBytes,omitempty"`
	InUseBytes    int64  `json:"inUseBytes,omitempty"`
	// QuotaBytes is missing if there is no quota, or if an external etcd is too old to tell.
	QuotaBytes int64 `json:"quotaBytes,omitempty"`
}

// Expiry is the end of a certificate.
type Expiry struct {
	// Certificate is a path on the node, or "served" for the one that its API server presents.
	Certificate string    `json:"certificate"`
	NotAfter    time.Time `json:"notAfter"`
}

// Tolerance is how many more control-plane machines may fail, whichever they are.
type Tolerance struct {
	Failures int `json:"failures"`
	// Limit names what allows no more.
	Limit string `json:"limit"`
	// Estimated means that etcd itself was not asked.
	Estimated bool `json:"estimated"`
}

// OperationState says whether cpjoin is at work on the cluster.
type OperationState string

// The states of an operation.
const (
	Idle        OperationState = "none"
	Running     OperationState = "running"
	Interrupted OperationState = "interrupted"
	// Hidden means that the lock or the journal could not be read.
	Hidden OperationState = "unknown"
)

// Operation is what the lock and the journal say.
type Operation struct {
	State      OperationState        `json:"state"`
	Lock       *operation.LockStatus `json:"lock,omitempty"`
	Unfinished []operation.Work      `json:"unfinished,omitempty"`
}

// Unseen is something that the report lacks.
type Unseen struct {
	What string `json:"what"`
	// Nodes names the nodes concerned, and is empty for the whole cluster.
	Nodes []string `json:"nodes,omitempty"`
	Why   string   `json:"why"`
}
