// Package remove takes a node out of the control plane. A live one stays as a worker.
package remove

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/survey"
)

const (
	// verb names this command's entries in the journal.
	verb = operation.RemoveVerb
	// guardName is how later releases find an interrupted removal on the node.
	guardName = "remove"
)

// Options is what the user asked for.
type Options struct {
	// Name is a Node's. With no such Node, it is an etcd member's name, or its ID in hexadecimal.
	Name       string
	DeleteNode bool
	// SnapshotPath is where etcd's snapshot goes on the workstation. Empty means none is taken.
	SnapshotPath string
}

// record is a node's entry in the journal: what a later run could not observe once the manifests are gone.
type record struct {
	Endpoint    netip.AddrPort `json:"endpoint"`
	EtcdPeerURL string         `json:"etcdPeerURL,omitempty"`
	EtcdDirs    []string       `json:"etcdDirs,omitempty"`
	// EndpointPods are the manifests of the static pods that serve the endpoint.
	EndpointPods []string `json:"endpointPods,omitempty"`
	// Files are the carried files to delete.
	Files []string `json:"files,omitempty"`
	// Committed means that the member may be gone, so nothing may be put back.
	Committed bool `json:"committed,omitempty"`
	// Dead means that nothing was done on the machine.
	Dead bool `json:"dead,omitempty"`
}

// Permissions lists what a removal needs beyond a session's.
func Permissions(options Options) []cluster.Permission {
	nodes := cluster.Permission{Verbs: []string{"patch"}, Resource: "nodes"}
	if options.DeleteNode {
		nodes.Verbs = append(nodes.Verbs, "delete")
	}
	return append([]cluster.Permission{
		nodes,
		{Verbs: []string{"delete"}, Resource: "pods", Namespace: metav1.NamespaceSystem},
		{Verbs: []string{"list"}, Resource: "pods"},
		{Verbs: []string{"list"}, Group: "apps", Resource: "daemonsets"},
	}, cluster.SearchPermissions()...)
}

// job is one run of the command: what was observed, and what follows from it.
type job struct {
	*survey.Survey
	options Options
	journal operation.Entries[record]
	record  record
	resumed bool
	// halfPromoted means that the journal has an unfinished promotion of the node.
	halfPromoted bool
	result       Result

	// node is the one to remove, or nil if there is no such Node.
	node *cluster.Node
	// alive means that the node is Ready, and so is cleaned rather than written off.
	alive bool
	// target is the node, if it is alive and was entered. Its Manifests are those that it still has.
	target *cluster.Node
	guard  *guard.Guard
	// kubeletMove points a live node's kubelet at the endpoint, under that guard.
	kubeletMove *change.Change
	// behindBalancer means that a load balancer leads to the node. delayedManifest is set if its API server restarts
	// with a shutdown delay, and withdrawal once a peer has seen it forward for that.
	behindBalancer  bool
	delayedManifest []byte
	withdrawal      *controlplane.Steering
	// foreignGuards are those that other commands left on the node.
	foreignGuards []string
	// peers are the other control-plane nodes that were reached.
	peers controlplane.Peers

	// member is the node's etcd member, or nil.
	member     *etcd.Member
	daemonSets []*appsv1.DaemonSet
	// stayingPods are those that a live node will still run as a worker.
	stayingPods []*corev1.Pod
}

// Propose observes the cluster, checks that it can spare the node, and plans the removal.
// It changes nothing, except that it starts helper pods.
func Propose(ctx context.Context, session *operation.Session, options Options) (*operation.Proposal, error) {
	observed, err := survey.Begin(ctx, session, options.Name)
	if err != nil {
		return nil, err
	}
	j := &job{
		Survey: observed, options: options, node: observed.State.Nodes[options.Name],
		result: Result{Name: options.Name, Status: Planned},
	}
	j.alive = j.node != nil && j.node.Ready()
	proposal, err := j.Propose(ctx, survey.Verb{
		Reviews: []survey.Phase{j.readJournal, j.inspectNodes, j.examine}, Plan: j.plan, Describe: j.describe,
	})
	// What is wrong elsewhere has no bearing on a node that is no part of the control plane.
	if err == nil && j.result.Status == Unchanged {
		proposal.Findings = nil
	}
	return proposal, err
}

func (j *job) readJournal(context.Context) (err error) {
	j.journal, err = operation.EntriesOf[record](j.Session.Journal, verb)
	if err != nil {
		return err
	}
	j.record, j.resumed = j.journal.Left[j.options.Name]
	if j.resumed {
		j.result.Status = Unfinished
	}
	// A learner that never started has no name, so only its promotion's entry tells whose it is.
	promotions, err := operation.EntriesOf[record](j.Session.Journal, operation.JoinVerb)
	promotion, promoting := promotions.Left[j.options.Name]
	j.halfPromoted, j.record.EtcdPeerURL = promoting, cmp.Or(j.record.EtcdPeerURL, promotion.EtcdPeerURL)
	j.record.Endpoint = cmp.Or(j.record.Endpoint, promotion.Endpoint)
	// A machine that has come back still serves, so its removal starts over.
	if j.alive && j.record.Dead {
		j.record.Committed = false
	}
	if !j.record.Committed {
		j.record.Dead = !j.alive
	}
	return err
}

// otherNodes are the rest of the control plane, reachable or not.
func (j *job) otherNodes() []*cluster.Node {
	return slices.DeleteFunc(j.State.Sorted(), func(n *cluster.Node) bool { return n == j.node || !n.InControlPlane() })
}
