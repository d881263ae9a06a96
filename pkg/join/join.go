// Package join promotes registered workers to control-plane nodes, in place.
package join

import (
	"context"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// verb names this command's entries in the journal.
const verb = "node"

// Options is what the user asked for.
type Options struct {
	Nodes []string
	// AdvertiseAddress is for a single node. Unset, it is the address that routes to the peers.
	AdvertiseAddress netip.Addr
	// BindPort is the peers' port if zero.
	BindPort uint16
	Patches  staticpod.Patches
	NoTaint  bool
	// Taint and ExcludeFromBalancers follow the peers even if no node is then left for workloads, or for a Service's load balancer.
	Taint, ExcludeFromBalancers bool
	// SnapshotPath is where etcd's snapshot goes on the workstation. Empty means none is taken.
	SnapshotPath string
}

// record is a node's entry in the journal: what a later run could not observe.
type record struct {
	Endpoint    netip.AddrPort `json:"endpoint"`
	EtcdPeerURL string         `json:"etcdPeerURL,omitempty"`
	// Marks are those that the node did not have before.
	Marks marks `json:"marks"`
	// Committed means that the node was verified, and only the cleaning up is left.
	Committed bool `json:"committed,omitempty"`
}

// Permissions lists what a join needs beyond a session's.
func Permissions() []cluster.Permission {
	return []cluster.Permission{
		{Verbs: []string{"patch"}, Resource: "nodes"},
		{Verbs: []string{"list"}, Resource: "pods"},
		{Verbs: []string{"list"}, Resource: "services"},
	}
}

// Propose observes the cluster and the nodes, checks them, and plans the promotion.
// It changes nothing, except that it starts helper pods and pulls images.
func Propose(ctx context.Context, session *operation.Session, options Options) (*operation.Proposal, error) {
	state, err := cluster.Observe(ctx, session.Client, options.Nodes...)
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
	// A node that another command has left half changed would only yield misleading findings.
	others := session.Waivers.Apply(session.Journal.Others(verb, options.Nodes))
	if slices.ContainsFunc(others, func(f check.Finding) bool {
		return f.Severity == check.Blocking && slices.Contains(options.Nodes, f.Node)
	}) {
		return &operation.Proposal{Findings: others}, nil
	}
	j := newJob(session, state, options, records)
	if len(j.candidates) > 0 {
		managed := check.LayoutManagedElsewhere(state)
		// A promotion that has begun must be finished, whoever manages the cluster.
		if !slices.ContainsFunc(j.candidates, func(c *candidate) bool { return !c.resumed }) {
			managed = check.ManagedElsewhere(state)
		}
		j.report(others, managed, check.UnfinishedUpgrade(state),
			check.RootlessGateOn(j.config), check.NodeSpecificArgs(j.config))
		if err := j.survey(ctx); err != nil {
			j.close()
			return nil, err
		}
	}
	return j.proposal(), nil
}

func (j *job) proposal() *operation.Proposal {
	proposal := &operation.Proposal{
		Findings: j.session.Waivers.Apply(j.findings), Details: &j.result, Conclusion: j.conclusion, Close: j.close,
	}
	for _, c := range j.candidates {
		if c.manifests != nil {
			c.describe()
			proposal.Summary = append(proposal.Summary, c.summary())
		}
	}
	proposal.Summary = append(proposal.Summary, j.balancerSummary()...)
	if len(j.candidates) > 0 && proposal.Findings.Blocking() == 0 {
		proposal.Plan = j.plan()
	}
	return proposal
}

func newJob(session *operation.Session, state *cluster.State, options Options, records map[string]record) *job {
	j := &job{session: session, state: state, config: state.Config, options: options}
	j.release, _ = kubeadm.ReleaseOf(state.Config.KubernetesVersion) // check.Unsupported has passed
	for _, name := range options.Nodes {
		result := &NodeResult{Name: name, Status: Planned}
		j.result.Nodes = append(j.result.Nodes, result)
		earlier, resumed := records[name]
		if node := state.Nodes[name]; !resumed && node != nil && j.isControlPlane(node) {
			result.Status = Unchanged
			if endpoint, known := node.APIEndpoint(); known {
				result.APIEndpoint = endpoint.String()
			}
			continue
		}
		j.candidates = append(j.candidates, &candidate{job: j, name: name, node: state.Nodes[name], record: earlier, resumed: resumed, result: result})
	}
	// Unfinished work first: etcd allows only one learner.
	slices.SortStableFunc(j.candidates, func(a, b *candidate) int { return rank(b.resumed) - rank(a.resumed) })
	for _, node := range state.ControlPlane() {
		if _, unfinished := records[node.Name]; !unfinished && !slices.ContainsFunc(j.candidates, func(c *candidate) bool { return c.name == node.Name }) {
			j.peers = append(j.peers, &peer{Node: node})
		}
	}
	return j
}

func rank(first bool) int {
	if first {
		return 1
	}
	return 0
}

// isControlPlane is false for a node that only looks like one, such as one whose etcd was removed and keeps exiting.
func (j *job) isControlPlane(node *cluster.Node) bool {
	return node.Ready() && node.HasLabel(kubeadm.ControlPlaneRole) && !slices.ContainsFunc(j.config.Components(), func(component string) bool {
		pod := node.Pods[component]
		return pod == nil || slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
			return status.State.Terminated != nil || status.State.Waiting != nil && status.LastTerminationState.Terminated != nil
		})
	})
}
