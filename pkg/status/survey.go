package status

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// Options says how far to look.
type Options struct {
	// Helpers, if set, has helper pods look inside the nodes and ask etcd. The caller closes it.
	Helpers *host.Pool
	Waivers check.Waivers
}

// survey is all that was observed. What is made of it is pure.
type survey struct {
	state    *cluster.State
	denied   cluster.Denied
	nodes    []*node
	activity activity
	lookup   lookup

	deep bool
	// deepObstacles are the reasons why no helper pod was tried.
	deepObstacles check.Findings
	etcd          *etcd.Status
	// etcdProblem is set if etcd was asked, but did not answer.
	etcdProblem error
}

type node struct {
	*cluster.Node
	// hidden means that the user may not read the Node.
	hidden  bool
	api     apiAnswer
	kubelet kubeletAnswer
	// missedMembers are the IDs of the members that its etcd says it cannot reach.
	missedMembers []string
	// inside is what a helper pod saw, or nil if none has looked. outside then says why one that was tried has not.
	inside  *inside
	outside error
}

// Observe describes the control plane. Without helper pods it makes only GET requests, a number that depends
// on the control-plane nodes alone.
func Observe(ctx context.Context, client kubernetes.Interface, config *rest.Config, options Options) (*Report, error) {
	s := &survey{deep: options.Helpers != nil}
	var background sync.WaitGroup
	defer background.Wait()
	background.Go(func() { s.activity = readActivity(ctx, client, config) })

	var err error
	s.state, s.denied, err = cluster.ObservePermitted(ctx, client)
	if err != nil {
		return nil, err
	}
	if s.denied.Nodes && s.denied.Pods {
		return nil, errors.New(
			"you may list neither nodes nor the pods in kube-system; have list on both granted to you")
	}
	s.collectNodes()
	background.Go(func() { s.lookup = lookUp(ctx, s.state.EndpointName()) })
	s.askNodes(ctx, client, config)
	if s.deep {
		if err := s.lookInside(ctx, client, options.Helpers); err != nil {
			return nil, err
		}
	}
	background.Wait()
	// Whatever was cut short would pass for a fault.
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	return s.report(options, time.Now()), nil
}

func (s *survey) collectNodes() {
	for _, name := range slices.Sorted(maps.Keys(s.state.Nodes)) {
		found := s.state.Nodes[name]
		s.nodes = append(s.nodes, &node{Node: found, hidden: s.denied.Nodes && found.Object.UID == ""})
	}
}

func (s *survey) knowsConfig() bool { return !s.denied.Config && s.state.ConfigProblem == "" }

// stackedEtcd reports whether etcd runs on the control-plane nodes.
// It goes by the pods where the configuration is not known.
func (s *survey) stackedEtcd() bool {
	if s.knowsConfig() || s.denied.Pods {
		return s.state.Config.StackedEtcd()
	}
	return len(s.nodes) == 0 || slices.ContainsFunc(s.nodes, func(n *node) bool { return n.Pods[kubeadm.Etcd] != nil })
}

func (s *survey) components() []string {
	all := []string{kubeadm.APIServer, kubeadm.ControllerManager, kubeadm.Scheduler}
	if s.stackedEtcd() {
		return append(all, kubeadm.Etcd)
	}
	return all
}

// condition returns how a node is doing. It does not wait for Kubernetes, which calls a dead node Ready for most of a
// minute. One silent server is not held against a node whose other server answers.
func (s *survey) condition(n *node) Condition {
	switch {
	case !n.hidden && !n.Ready():
		return NotReady
	case s.apiSilent(n) && !n.kubelet.answered, s.kubeletSilentAlone(n) && !n.api.answered():
		return Silent
	case n.hidden:
		return Unknown
	}
	return Ready
}

// apiSilent reports whether the node's API server is known not to answer.
// It needs another API server to have answered, since many workstations reach only the load balancer.
func (s *survey) apiSilent(n *node) bool {
	return n.api.silent && slices.ContainsFunc(s.nodes, func(other *node) bool { return other.api.answered() })
}

// kubeletSilentAlone reports whether the node's kubelet is silent while another answers.
// If none does, that is a firewall or a slow link: some node has just served us.
func (s *survey) kubeletSilentAlone(n *node) bool {
	return n.kubelet.silent && slices.ContainsFunc(s.nodes, func(other *node) bool { return other.kubelet.answered })
}

func (s *survey) down(n *node) bool {
	condition := s.condition(n)
	return condition == NotReady || condition == Silent
}

// componentCondition returns how a component on a node is doing.
// It does not believe the pods of a node that is down: nobody is there to update them.
func (s *survey) componentCondition(n *node, component string) Condition {
	switch pod := n.Pods[component]; {
	case s.denied.Pods:
		return Unknown
	case pod == nil:
		return Missing
	case s.down(n):
		return Unknown
	case !cluster.PodReady(pod), component == kubeadm.APIServer && n.api.unready,
		component == kubeadm.Etcd && n.api.etcdFails:
		return NotReady
	// With the kubelet stopped, as in a window, the pods' status counts only if the API server is ready.
	case n.api.unready && s.kubeletSilentAlone(n):
		return Unknown
	}
	return Ready
}

// member finds the node's etcd member by its peer URL, or by its name if there is no mirror pod to give that.
func (s *survey) member(n *node) (etcd.Member, bool) {
	if s.etcd == nil || !s.stackedEtcd() {
		return etcd.Member{}, false
	}
	return s.etcd.Find(n.Name, n.EtcdPeerURLs())
}
