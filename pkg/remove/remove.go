// Package remove takes a node out of the control plane. A live one stays as a worker.
package remove

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

const (
	// verb names this command's entries in the journal.
	verb = "remove"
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

// Command is the command line that does this removal.
func (o Options) Command() string {
	if o.DeleteNode {
		return "kubectl cpjoin remove " + o.Name + " --delete-node"
	}
	return "kubectl cpjoin remove " + o.Name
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
	return []cluster.Permission{
		nodes,
		{Verbs: []string{"delete"}, Resource: "pods", Namespace: metav1.NamespaceSystem},
		{Verbs: []string{"list"}, Resource: "pods"},
		{Verbs: []string{"list"}, Resource: "configmaps", Namespace: metav1.NamespaceSystem},
		{Verbs: []string{"list"}, Group: "apps", Resource: "daemonsets"},
		{Verbs: []string{"list"}, Group: "apps", Resource: "deployments", Namespace: metav1.NamespaceSystem},
	}
}

// job is one run of the command: what was observed, and what follows from it.
type job struct {
	session *operation.Session
	options Options
	state   *cluster.State
	record  record
	resumed bool
	// halfPromoted means that the journal has an unfinished promotion of the node.
	halfPromoted bool
	result       Result

	// node is nil if there is no such Node.
	node *cluster.Node
	// alive means that the node is Ready, and so is cleaned rather than written off.
	alive bool
	// target is nil unless the node is alive and was reached.
	target *machine
	guard  *guard.Guard
	// kubeletMove points a live node's kubelet at the endpoint, under that guard.
	kubeletMove *change.Change
	// foreignGuards are those that other commands left on the node.
	foreignGuards []string
	// peers are the other control-plane nodes that were reached.
	peers []*machine
	// etcd is nil if etcd is external, or cannot be asked.
	etcd *etcd.Client
	// member is nil if etcd has none for the node.
	member     *etcd.Member
	daemonSets []*appsv1.DaemonSet
	// stayingPods are those that a live node will still run as a worker.
	stayingPods []*corev1.Pod

	mutex    sync.Mutex
	findings check.Findings
}

// machine is a node seen from inside. Its manifests are those that it still has.
type machine struct {
	controlplane.Peer
	files host.Files
}

// Propose observes the cluster, checks that it can spare the node, and plans the removal.
// It changes nothing, except that it starts helper pods.
func Propose(ctx context.Context, session *operation.Session, options Options) (*operation.Proposal, error) {
	state, err := cluster.Observe(ctx, session.Client, options.Name)
	if err != nil {
		return nil, err
	}
	if findings := check.Unsupported(state); len(findings) > 0 {
		return &operation.Proposal{Findings: findings}, nil
	}
	records, err := operation.Unfinished[record](session.Journal, verb)
	if err != nil {
		return nil, err
	}
	j := &job{session: session, options: options, state: state, node: state.Nodes[options.Name], result: Result{Name: options.Name, Status: Planned}}
	j.alive = j.node != nil && j.node.Ready()
	j.record, j.resumed = records[options.Name]
	if j.resumed {
		j.result.Status = Unfinished
	}
	// A learner that never started has no name, so only its promotion's entry tells whose it is.
	promotions, err := operation.Unfinished[record](session.Journal, "node")
	if err != nil {
		return nil, err
	}
	promotion, promoting := promotions[options.Name]
	j.halfPromoted, j.record.EtcdPeerURL = promoting, cmp.Or(j.record.EtcdPeerURL, promotion.EtcdPeerURL)
	j.record.Endpoint = cmp.Or(j.record.Endpoint, promotion.Endpoint)
	// A machine that has come back still serves, so its removal starts over.
	if j.alive && j.record.Dead {
		j.record.Committed = false
	}
	if !j.record.Committed {
		j.record.Dead = !j.alive
	}
	if err := j.survey(ctx); err != nil {
		j.close()
		return nil, err
	}
	proposal := &operation.Proposal{Findings: session.Waivers.Apply(j.findings), Details: &j.result, Conclusion: j.conclusion, Close: j.close}
	if j.result.Status != Unchanged && proposal.Findings.Blocking() == 0 {
		proposal.Summary, proposal.Plan = []operation.Section{j.summary()}, j.plan()
	}
	return proposal, nil
}

func (j *job) report(findings ...check.Findings) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.findings = append(j.findings, slices.Concat(findings...)...)
}

func (j *job) close() {
	if j.etcd != nil {
		j.etcd.Close()
	}
}

// otherNodes are the rest of the control plane, reachable or not. The label counts, since mirror pods may be missing.
func (j *job) otherNodes() []*cluster.Node {
	var nodes []*cluster.Node
	for name, node := range j.state.Nodes {
		if name != j.options.Name && inControlPlane(node) {
			nodes = append(nodes, node)
		}
	}
	slices.SortFunc(nodes, func(a, b *cluster.Node) int { return cmp.Compare(a.Name, b.Name) })
	return nodes
}

func inControlPlane(node *cluster.Node) bool {
	return node != nil && (node.HasLabel(kubeadm.ControlPlaneRole) || len(node.Pods) > 0)
}
