package join

import (
	"net/netip"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// job is one run of the command: what was observed, and what follows from it.
type job struct {
	session *operation.Session
	options Options
	state   *cluster.State
	config  kubeadm.ClusterConfiguration
	release kubeadm.Release

	peers      []*peer
	candidates []*candidate
	// nodes are all of the cluster's.
	nodes []corev1.Node
	// worker is one that stays a worker, to look at the new nodes from. It is nil if none could be entered.
	worker *worker
	// noWorker says why, if there are workers.
	noWorker string
	// balancers are the haproxy static pods that must learn of the new nodes.
	balancers []balancer
	// etcd is nil if etcd is external, or no peer could be reached.
	etcd       *etcd.Client
	etcdStatus etcd.Status
	result     Result

	mutex    sync.Mutex
	findings check.Findings
}

// peer is a node that is in the control plane already.
type peer struct {
	*cluster.Node
	// host is nil if the node could not be reached or read.
	host      *host.Host
	machine   cluster.Machine
	identity  kubeadm.NodeIdentity
	files     host.Files
	manifests staticpod.Manifests
	patches   staticpod.Patches
}

// candidate is a node to promote.
type candidate struct {
	*job
	name    string
	node    *cluster.Node
	record  record
	resumed bool
	result  *NodeResult

	// host is nil if the node could not be reached.
	host     *host.Host
	machine  cluster.Machine
	identity kubeadm.NodeIdentity
	files    host.Files
	// found holds the guards that an earlier run left.
	found  map[string]guard.State
	guards guards
	// prefetched waits for the early pull, and returns the images that the node is known to have.
	prefetched func() []string

	patches staticpod.Patches
	// manifests is nil if they could not be worked out.
	manifests    staticpod.Manifests
	endpointPods []endpointPod
	// writes are the keys and other files to place before anything starts.
	writes []host.File
	// disputed are files that the node has otherwise than its peers. Each is a finding already.
	disputed []string
	// observers are the nodes that reached its API port, and kubelets those of them whose kubelets it reached.
	observers []*host.Host
	kubelets  []string
	// kubeletPatch is nil if the kubelet has no patches. localKubelet shares its guard with the start of the components.
	kubeletPatch, localKubelet *change.Change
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

func (j *job) reachedPeers() []*peer {
	return slices.DeleteFunc(slices.Clone(j.peers), func(p *peer) bool { return p.host == nil })
}

// machines lists all that were looked into.
func (j *job) machines() []cluster.Machine {
	var machines []cluster.Machine
	for _, p := range j.peers {
		machines = append(machines, p.machine)
	}
	for _, c := range j.candidates {
		machines = append(machines, c.machine)
	}
	if j.worker != nil {
		machines = append(machines, j.worker.machine)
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

func (c *candidate) address() netip.Addr { return c.identity.Endpoint.Addr() }

func (c *candidate) staticPod(component string) controlplane.StaticPod {
	return controlplane.StaticPod{Client: c.session.Client, Host: c.host, Manifest: c.manifests[component]}
}
