package sim

import (
	"errors"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	simetcd "github.com/cpjoin/cpjoin/test/sim/etcd"
)

const (
	etcdManifest      = kubeadm.ManifestsDir + "/etcd.yaml"
	apiServerManifest = kubeadm.ManifestsDir + "/kube-apiserver.yaml"
	// apiServerStartTime is how long one listens before it is ready.
	apiServerStartTime = time.Second
)

// container is a running component.
type container struct {
	pod     *staticPod
	started time.Time
	// loaded holds the files that its flags name, as they were when it started.
	loaded map[string][]byte
	// peerURL is set for etcd.
	peerURL string
}

func (n *Node) container(component string) *container {
	if pod := n.staticPods[component]; pod != nil {
		return pod.container
	}
	return nil
}

func (n *Node) exits(component string) int {
	if pod := n.staticPods[component]; pod != nil {
		return pod.exits
	}
	return 0
}

// healthy is what a component's health endpoint says.
func (n *Node) healthy(component string) bool {
	running := n.container(component)
	switch {
	case running == nil:
		return false
	case component == kubeadm.Etcd:
		return n.cluster.Etcd.Serves(running.peerURL)
	case component == kubeadm.APIServer:
		return time.Since(running.started) >= apiServerStartTime &&
			(n.cluster.topology.ExternalEtcd || n.healthy(kubeadm.Etcd))
	}
	return true
}

func (s *staticPod) start() {
	n := s.node
	started := &container{pod: s, started: time.Now(), loaded: map[string][]byte{}}
	err := started.load()
	if err == nil && s.name() == kubeadm.Etcd {
		err = started.startEtcd()
	}
	if member, found := n.member(); err == nil && s.name() == kubeadm.APIServer && found && member.Learner {
		n.cluster.violate(ServerOnLearner, "the API server on %s started while its member was a learner", n.Name)
		err = errors.New("etcdserver: rpc not supported for learner")
	}
	if err != nil {
		s.exit(err.Error())
		return
	}
	n.logf("%s starts", s.name())
	s.container = started
	if s.name() == kubeadm.APIServer {
		n.cluster.API.SetVersion(s.manifest.tag())
	}
	n.cluster.wakeKubelets()
	n.cluster.after(apiServerStartTime, n.cluster.wakeKubelets)
}

func (c *container) load() error {
	for _, flag := range c.pod.manifest.flags {
		if !within(flag.Value, kubeadm.KubernetesDir) {
			continue
		}
		c.loaded[flag.Value] = c.pod.node.read(flag.Value)
		if c.loaded[flag.Value] == nil {
			return errors.New("open " + flag.Value + ": no such file or directory")
		}
	}
	return nil
}

func (c *container) startEtcd() error {
	n := c.pod.node
	if !n.exists(etcdData) {
		n.put(etcdData, &file{dir: true, mode: 0o700, disk: new(simetcd.Disk)})
	}
	process := c.pod.etcdProcess()
	c.peerURL = process.PeerURL
	return n.cluster.Etcd.Start(process)
}

func (s *staticPod) etcdProcess() simetcd.Process {
	m := s.manifest
	version, _, _ := strings.Cut(m.tag(), "-")
	process := simetcd.Process{
		Name:      m.flag("name"),
		PeerURL:   m.flag("initial-advertise-peer-urls"),
		ClientURL: m.flag("advertise-client-urls"),
		Version:   version, Disk: s.node.files[etcdData].disk, Existing: m.flag("initial-cluster-state") == "existing",
	}
	for entry := range strings.SplitSeq(m.flag("initial-cluster"), ",") {
		_, url, _ := strings.Cut(entry, "=")
		process.InitialCluster = append(process.InitialCluster, url)
	}
	return process
}

// exit is a container that ends by itself. The kubelet starts it again after a while.
func (s *staticPod) exit(reason string) {
	s.node.logf("%s exits: %s", s.name(), reason)
	s.container, s.lastExit, s.notBefore = nil, reason, time.Now().Add(restartDelay)
	s.exits++
	s.node.cluster.wakeKubelets()
	s.node.cluster.after(restartDelay, s.node.wakeKubelet)
}

func (s *staticPod) stop(cause simetcd.Cause) {
	if s.container == nil {
		return
	}
	c := s.node.cluster
	s.node.logf("%s stops", s.name())
	if s.name() == kubeadm.Etcd {
		c.stopMember(s.container.peerURL, cause)
	}
	if s.name() == kubeadm.APIServer {
		c.API.CloseWatches()
	}
	s.container = nil
	c.wakeKubelets()
	c.after(electionTime, c.wakeKubelets)
}

// electionTime is long enough for etcd to have a leader again.
const electionTime = 3 * time.Second

func (n *Node) member() (simetcd.Member, bool) {
	for _, member := range n.cluster.Etcd.Members() {
		if member.PeerURL == n.peerURL() {
			return member, true
		}
	}
	return simetcd.Member{}, false
}
