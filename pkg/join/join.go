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
	"github.com/cpjoin/cpjoin/pkg/survey"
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
	// Taint and ExcludeFromBalancers follow the peers even if no node is then left for workloads,
	// or for a Service's load balancer.
	Taint, ExcludeFromBalancers bool
	// SnapshotPath is where etcd's snapshot goes on the workstation. Empty means none is taken.
	SnapshotPath string
}

// record is a node's entry in the journal: what a later run could not observe.
type record struct {
	Endpoint    netip.AddrPort `json:"endpoint"`
	EtcdPeerURL string         `json:"etcdPeerURL,omitempty"`
	// Added holds the labels and the taint that the node did not have before.
	Added labelsAndTaint `json:"marks"`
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
	observed, err := survey.Begin(ctx, session, options.Nodes...)
	if err != nil {
		return nil, err
	}
	j := &job{Survey: observed, options: options}
	j.release, _ = kubeadm.ReleaseOf(j.State.Config.KubernetesVersion) // an unknown one has blocked the survey
	return j.Propose(ctx, survey.Verb{
		Reviews: []survey.Phase{j.checkCluster, j.inspect}, Plan: j.plan, Describe: j.describe,
	})
}

// checkCluster needs only what the API server has told.
func (j *job) checkCluster(context.Context) (err error) {
	j.journal, err = operation.EntriesOf[record](j.Session.Journal, verb)
	if err != nil {
		return err
	}
	// A node that another command has left half changed would only yield misleading findings.
	others := j.journal.Others(j.options.Nodes...)
	if j.Blocks(slices.DeleteFunc(slices.Clone(others), func(f check.Finding) bool {
		return !slices.Contains(j.options.Nodes, f.Node)
	})) {
		j.Report(others)
		return survey.ErrEnough
	}
	j.chooseNodes()
	if len(j.candidates) == 0 {
		return survey.ErrEnough
	}
	managed := check.LayoutManagedElsewhere(j.State)
	// A promotion that has begun must be finished, whoever manages the cluster.
	if !slices.ContainsFunc(j.candidates, func(c *candidate) bool { return !c.resumed }) {
		managed = check.ManagedElsewhere(j.State)
	}
	j.Report(others, managed, check.UnfinishedUpgrade(j.State), check.RootlessGateOn(j.State.Config),
		check.NodeSpecificArgs(j.State.Config))
	return nil
}

// chooseNodes sorts the named nodes and the control plane into candidates and peers.
func (j *job) chooseNodes() {
	for _, name := range j.options.Nodes {
		node, result := j.State.Nodes[name], &NodeResult{Name: name, Status: Planned}
		j.result.Nodes = append(j.result.Nodes, result)
		switch earlier, resumed := j.journal.Left[name]; {
		case node == nil:
			j.Report(check.CannotEnter(name, nil))
		case resumed || !j.isControlPlane(node):
			j.candidates = append(j.candidates, &candidate{
				Node: node, job: j, record: earlier, resumed: resumed, result: result,
			})
		default:
			result.Status = Unchanged
			if endpoint, known := node.APIEndpoint(); known {
				result.APIEndpoint = endpoint.String()
			}
		}
	}
	// Unfinished work first: etcd allows only one learner.
	slices.SortStableFunc(j.candidates, func(a, b *candidate) int { return rank(b.resumed) - rank(a.resumed) })
	for _, node := range j.State.ControlPlane() {
		if _, unfinished := j.journal.Left[node.Name]; !unfinished && !j.promotes(node.Name) {
			j.peers = append(j.peers, &peer{Node: node})
		}
	}
}

func (j *job) promotes(name string) bool {
	return slices.ContainsFunc(j.candidates, func(c *candidate) bool { return c.Name == name })
}

func rank(first bool) int {
	if first {
		return 1
	}
	return 0
}

// isControlPlane is false for a node that only looks like one, such as one whose etcd was removed and keeps exiting.
func (j *job) isControlPlane(node *cluster.Node) bool {
	return node.Ready() && node.HasLabel(kubeadm.ControlPlaneRole) &&
		!slices.ContainsFunc(j.State.Config.Components(), func(component string) bool {
			pod := node.Pods[component]
			return pod == nil ||
				slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
					return status.State.Terminated != nil ||
						status.State.Waiting != nil && status.LastTerminationState.Terminated != nil
				})
		})
}
