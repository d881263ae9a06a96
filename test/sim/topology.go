package sim

import (
	"fmt"
	"maps"
	"net/netip"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/test/sim/api"
	simetcd "github.com/cpjoin/cpjoin/test/sim/etcd"
)

// Version is the release on which a cluster begins.
const Version = "v1.33.4"

// Worker is the name of the first worker. The control plane is n1, n2 and so on, and n1 leads etcd.
const Worker = "w1"

const criSocket = "unix:///var/run/containerd/containerd.sock"

// Topology is the shape of a cluster.
type Topology struct {
	ControlPlanes int
	ExternalEtcd  bool
}

func (t Topology) String() string {
	if t.ExternalEtcd {
		return fmt.Sprintf("%d-external", t.ControlPlanes)
	}
	return fmt.Sprint(t.ControlPlanes)
}

// New returns a cluster that has settled. It must be called in a bubble, and closed there. trace may be nil.
func New(topology Topology, seed uint64, trace func(format string, args ...any)) *Cluster {
	c := &Cluster{
		API: api.New(Version), Etcd: simetcd.New(), topology: topology, seed: seed, began: time.Now(),
		streams: map[*stream]bool{}, podNodes: map[string]string{}, byName: map[string]*Node{},
		faults: faults{sent: map[string]int{}, arrived: map[string]int{}, nextAdmin: "admin"},
	}
	c.Do(func() {
		c.connectAPI()
		c.Etcd.Values = c.storedValues
		for number := 1; number <= topology.ControlPlanes; number++ {
			c.add(c.newNode(fmt.Sprint("n", number), netip.AddrFrom4([4]byte{192, 0, 2, byte(number)})))
		}
		c.add(c.newNode(Worker, netip.AddrFrom4([4]byte{192, 0, 2, 21})))
		c.bootstrapEtcd()
		c.createObjects()
		for _, n := range c.Nodes {
			n.boot()
		}
		c.after(heartbeatInterval, c.monitorNodes)
	})
	time.Sleep(6 * time.Second)
	c.Do(func() { c.trace = trace })
	return c
}

type installKey struct {
	Topology
	node string
}

var installations memo[installKey, map[string]*file]

func (c *Cluster) newNode(name string, address netip.Addr) *Node {
	n := &Node{
		Name: name, Address: address, cluster: c,
		files: map[string]*file{}, guards: map[string]*guard{}, jobs: map[string]*job{}, processes: map[*process]bool{},
		staticPods: map[string]*staticPod{}, pods: map[string]*corev1.Pod{}, listening: map[string]bool{},
	}
	n.files = maps.Clone(installations.get(installKey{c.topology, name}, func() map[string]*file {
		n.installWorker()
		if !n.beganAsWorker() {
			n.installControlPlane()
		}
		return n.files
	}))
	return n
}

func (n *Node) beganAsWorker() bool { return strings.HasPrefix(n.Name, "w") }

func (n *Node) installWorker() {
	for _, program := range []string{"kubeadm", "kubelet", "kubectl"} {
		n.write("/usr/bin/"+program, []byte(program+" "+Version+"\n"), 0o755)
	}
	const rotated = "/var/lib/kubelet/pki/kubelet-client-current.pem"
	ca, server := authority("ca"), n.at(apiPort)
	own := sign(subject("system:node:"+n.Name, "system:nodes"), keyPair(ca.certificate, ca.key), founded, year)
	if n.beganAsWorker() {
		server = Endpoint
	}
	n.mkdir(kubeadm.ManifestsDir, 0o700)
	n.write(pkiDir+"/ca.crt", ca.certificate, 0o644)
	n.write(rotated, append(own.certificate, own.key...), 0o600)
	n.write("/var/lib/kubelet/pki/kubelet.crt", authority("localhost").certificate, 0o644)
	n.write("/var/lib/kubelet/pki/kubelet.key", authority("localhost").key, 0o600)
	n.write(kubeadm.KubeletKubeconfig,
		kubeconfig(server, clientcmdapi.AuthInfo{ClientCertificate: rotated, ClientKey: rotated}), 0o600)
	n.write(kubeadm.KubeletConfig, []byte(kubeletConfiguration), 0o644)
	n.write(kubeadm.KubeletFlags,
		[]byte(`KUBELET_KUBEADM_ARGS="--container-runtime-endpoint=`+criSocket+
			` --pod-infra-container-image=registry.k8s.io/pause:3.10"`+"\n"), 0o644)
}

func (n *Node) installControlPlane() {
	c := n.cluster
	s := setup{
		name:    n.Name,
		address: n.Address.String(),
		config:  must(kubeadm.ParseClusterConfiguration(c.topology.clusterConfiguration())),
	}
	for _, name := range []string{"ca", "front-proxy-ca", "etcd/ca"} {
		n.write(pkiDir+"/"+name+".crt", authority(name).certificate, 0o644)
		n.write(pkiDir+"/"+name+".key", authority(name).key, 0o600)
	}
	n.write(pkiDir+"/sa.key", authority("sa").key, 0o600)
	n.write(pkiDir+"/sa.pub", authority("sa").certificate, 0o600)
	for _, leaf := range leaves {
		if !c.topology.ExternalEtcd || !strings.Contains(leaf, "etcd") {
			must(leaf, n.issueLeaf(s, leaf, founded))
		}
	}
	if c.topology.ExternalEtcd {
		n.remove(pkiDir + "/etcd/ca.key")
		n.write(pkiDir+"/apiserver-etcd-client.crt", externalEtcdClient().certificate, 0o644)
		n.write(pkiDir+"/apiserver-etcd-client.key", externalEtcdClient().key, 0o600)
	}
	must(s, n.issueKubeconfigs(s, founded))
	for _, component := range s.config.Components() {
		pod := s.manifest(component, Version)
		if component == kubeadm.Etcd && n.Name != "n1" {
			pod.Spec.Containers[0].Command = append(pod.Spec.Containers[0].Command, "--initial-cluster-state=existing")
		}
		n.write(kubeadm.ManifestPath(component), must(yaml.Marshal(pod)), 0o600)
	}
}

func externalEtcdClient() credential {
	return authorities.get("client of an external etcd", func() credential {
		ca := authority("etcd/ca")
		return sign(subject("kube-apiserver-etcd-client"), keyPair(ca.certificate, ca.key), founded, 5*year)
	})
}

// bootstrapEtcd starts the members together, as containers that the kubelets then find running.
func (c *Cluster) bootstrapEtcd() {
	var members []simetcd.Process
	for _, n := range c.Nodes {
		if !n.exists(etcdManifest) {
			continue
		}
		n.put(etcdData, &file{dir: true, mode: 0o700, disk: new(simetcd.Disk)})
		pod := &staticPod{node: n, manifest: parseManifest(n.read(etcdManifest))}
		pod.container = &container{pod: pod, started: time.Now(), loaded: map[string][]byte{}, peerURL: n.peerURL()}
		must(pod, pod.container.load())
		n.staticPods[kubeadm.Etcd], members = pod, append(members, pod.etcdProcess())
	}
	if len(members) > 0 {
		c.Etcd.Bootstrap(members...)
	}
}
