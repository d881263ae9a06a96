// Package change is the one way in which a verb replaces files on a node and restarts what reads them.
//
// A change is checked before the user is asked, made under a guard, seen to work from outside, and then kept or undone.
// The safety rules of each of those stages live here, so that no verb can lack one.
package change

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// defaultLimit is how long a restarted node may take to become healthy. kubeadm waits as long.
const defaultLimit = 4 * time.Minute

// Target is a node that has been entered.
type Target struct {
	Session *operation.Session
	Node    *cluster.Node
}

// Change is one change to one node. A verb fills in the exported fields, calls Check, and puts Steps in its plan.
type Change struct {
	Target
	// Guard is named by the verb. Its name is a stored format: later releases find an interrupted run by it.
	Guard *guard.Guard

	// Write holds new content, in the order of writing.
	Write []host.File
	// Staged maps destinations to files that are on the node by the time of Apply, such as binaries and renewed keys.
	Staged map[string]string
	// Expect maps paths to what the plan found in them. Empty stands for a file that does not exist, too.
	Expect map[string][]byte

	// Kubelet is set if the kubelet restarts, and Pods if static pods do.
	Kubelet *Kubelet
	Pods    *Pods
	// After is the plan's previous change to the node, if any. Check rehearses this one on top of it.
	After *Change
	// Limit, if set, is how long each component may take to become healthy, in place of defaultLimit.
	Limit time.Duration

	// Effect, if set, looks for what only the verb knows that the change must bring about.
	Effect func(context.Context) error
	// OnState, if set, is told of each new state. An error fails the step that led to it.
	OnState func(context.Context, State) error

	progress
}

// Kubelet describes the kubelet that a change starts.
type Kubelet struct {
	// Binary is a staged kubelet that replaces the unit's.
	Binary string
	// Version is set if the change is meant to start that version. Otherwise the kubelet must keep its minor.
	Version string
	// ServerComesLater means that the API server in its new kubeconfig cannot serve it until the plan has run.
	ServerComesLater bool
	// Drained means that the verb drains the node first.
	Drained bool
}

// Pods describes the static pods that a change restarts.
type Pods struct {
	// Before and After are the node's manifests, and Restart names those of them that restart.
	Before, After staticpod.Manifests
	Restart       []string
	// Readers are the node's other static pods that must read the new files.
	Readers []*corev1.Pod
	// Endpoint is the node's own API server.
	Endpoint netip.AddrPort
	// Kubectl, if set, is the path of the kubectl with which the node judges its window, in place of its own.
	Kubectl string
	// RaisesEtcd means that this is the last member to reach a new etcd minor. Once it has come up, it stays.
	RaisesEtcd bool
	// Meanwhile is a command that the node runs while they are stopped. Its failure does not undo the change.
	Meanwhile []string
	// ControlPlane reaches etcd and the other nodes. It is needed if the API server or etcd restarts.
	ControlPlane *ControlPlane
}

// State is how far a change has come.
type State int

// The states. A change that is given up before it has touched the node is Untouched again.
const (
	Untouched State = iota
	Unfinished
	Kept
	RolledBack
)

// progress is what a change learns as it runs.
type progress struct {
	state   State
	checked bool
	// oldKubeletFails means that only the new files let the kubelet start, and that the user has accepted that.
	oldKubeletFails bool
	armed, opened   bool
	// disproved means that verification has failed, rather than been interrupted.
	disproved bool
	// restarted is when the old kubelet had stopped, and ready when the API server was back, by the node's clock.
	restarted, ready time.Time
	// seenRunning is when the workstation first knew that the new kubelet ran.
	seenRunning time.Time
}

// Outage is how long the node's API server was away.
func (c *Change) Outage() time.Duration {
	if !c.restarts(apiServer) || !c.ready.After(c.restarted) {
		return 0
	}
	return c.ready.Sub(c.restarted)
}

func (c *Change) enter(ctx context.Context, state State) error {
	c.state = state
	if c.OnState == nil {
		return nil
	}
	return c.OnState(ctx, state)
}

// inWindow reports that the node makes the change alone, as one job, since it cuts our way there or swaps binaries.
func (c *Change) inWindow() bool { return c.Pods != nil || len(c.Staged) > 0 }

func (c *Change) restarts(component string) bool {
	return c.Pods != nil && slices.Contains(c.Pods.Restart, component)
}

// paths lists the files that the change replaces.
func (c *Change) paths() []string {
	paths := slices.Collect(maps.Keys(c.Staged))
	for _, file := range c.Write {
		paths = append(paths, file.Path)
	}
	return slices.Compact(slices.Sorted(slices.Values(paths)))
}
