package join

import (
	"net/netip"
	"slices"
	"sync"

	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
	"github.com/cpjoin/cpjoin/pkg/survey"
)

// job is one run of the command: what was observed, and what follows from it.
type job struct {
	*survey.Survey
	options Options
	journal operation.Entries[record]
	release kubeadm.Release

	peers      []*peer
	candidates []*candidate
	// nodes are all of the cluster's.
	nodes []*cluster.Node
	// worker is one that stays a worker, to look at the new nodes from. It is nil if none could be entered.
	worker *cluster.Node
	// noWorker says why no worker could be used, if the cluster has any.
	noWorker string
	// balancers are the haproxy static pods that must learn of the new nodes.
	balancers []balancer
	result    Result
}

// peer is a node that is in the control plane already.
type peer struct {
	*cluster.Node
	// complete means that it was entered, and has all that a new node is matched to.
	complete bool
	identity kubeadm.NodeIdentity
	patches  staticpod.Patches
}

// candidate is a node to promote.
type candidate struct {
	*cluster.Node
	job     *job
	record  record
	resumed bool
	result  *NodeResult

	identity kubeadm.NodeIdentity
	// found holds the guards that an earlier run left.
	found  map[string]guard.State
	guards guards
	// prefetched waits for the early pull, and returns the images that the node is known to have.
	prefetched func() []string

	patches staticpod.Patches
	// allowance ends the learner's step, if the startup probes were lengthened for it.
	allowance string
	// planned holds the manifests that the node will get, and is nil if they could not be worked out.
	planned      staticpod.Manifests
	endpointPods []endpointPod
	// writes are the keys and other files to place before anything starts.
	writes []host.File
	// disputed are files that the node has otherwise than its peers. Each is a finding already.
	disputed []string
	// observers are the nodes that reached its API port, and kubelets those of them whose kubelets it reached.
	observers []*host.Host
	observing sync.Mutex
	kubelets  []string
	// kubeletPatch restarts the kubelet on its patches, and is nil if it has none.
	// localKubelet points it at its own API server, under the guard of the components' start.
	kubeletPatch, localKubelet *change.Change
}

func (j *job) reachedPeers() []*peer {
	return slices.DeleteFunc(slices.Clone(j.peers), func(p *peer) bool { return !p.complete })
}

// machines lists all that were looked into.
func (j *job) machines() []cluster.Machine {
	var machines []cluster.Machine
	for _, p := range j.peers {
		machines = append(machines, p.Machine)
	}
	for _, c := range j.candidates {
		machines = append(machines, c.Machine)
	}
	if j.worker != nil {
		machines = append(machines, j.worker.Machine)
	}
	return slices.DeleteFunc(machines, func(m cluster.Machine) bool { return m.Name == "" })
}

// peerEndpoint is the first peer's API server, which decides a new node's route and default port.
func (j *job) peerEndpoint() (netip.AddrPort, bool) {
	for _, p := range j.peers {
		if endpoint, known := p.APIEndpoint(); known {
			return endpoint, true
		}
	}
	return netip.AddrPort{}, false
}

func (c *candidate) config() kubeadm.ClusterConfiguration { return c.job.State.Config }

func (c *candidate) address() netip.Addr { return c.identity.Endpoint.Addr() }

func (c *candidate) staticPod(component string) controlplane.StaticPod {
	return controlplane.StaticPod{Client: c.job.Session.Client, Host: c.Host, Manifest: c.planned[component]}
}
