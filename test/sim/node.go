package sim

import (
	"net/netip"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	simetcd "github.com/cpjoin/cpjoin/test/sim/etcd"
)

// Node is one machine.
type Node struct {
	Name    string
	Address netip.Addr

	cluster *Cluster
	// The disk, which a reboot leaves as it is.
	files  map[string]*file
	guards map[string]*guard
	jobs   map[string]*job
	// noexecVar is whether /var is mounted noexec.
	noexecVar bool

	up        bool
	boots     int
	processes map[*process]bool
	// shutdown is the reboot that a run has asked for.
	shutdown *process
	// kubelet is nil while none runs. kubeletWanted makes systemd start one again.
	kubelet       *kubelet
	kubeletWanted bool
	kubeletStarts int
	// staticPods is keyed by the manifest's name, and pods, which the API has bound to the node, by namespace and name.
	staticPods map[string]*staticPod
	pods       map[string]*corev1.Pod
	// listening holds the addresses of cpjoin's own listeners.
	listening map[string]bool
	// apiPort is read through steering.
	apiPort *steering
	// heardFrom is the kubelet's last heartbeat.
	heardFrom time.Time
	// proxyServer is the API server that its kube-proxy was given as it started.
	proxyServer string
	// stopTime, if set, is how long its pods take to stop. behindNAT hides its address from the servers that it calls.
	stopTime  time.Duration
	behindNAT bool
	// resolvConf, if set, is what kubeadm finds on the machine and puts in the kubelet's configuration.
	resolvConf string
	// etcdEditor is who last changed etcd's manifest, and so answers for what the kubelet makes of that.
	etcdEditor simetcd.Cause
}

func (n *Node) logf(format string, args ...any) {
	if n.cluster.trace != nil {
		n.cluster.logf(n.Name+": "+format, args...)
	}
}

func (n *Node) at(port uint16) string { return netip.AddrPortFrom(n.Address, port).String() }
func (n *Node) peerURL() string       { return "https://" + n.at(etcdPeerPort) }

var releaseInBinary = regexp.MustCompile(`v1\.\d+\.\d+`)

// binaryVersion reads a program, which here is any file that names its release. It is empty if there is none.
func (n *Node) binaryVersion(program string) string {
	if program == "" || program[0] != '/' {
		program = "/usr/bin/" + program
	}
	if n.noexecVar && strings.HasPrefix(program, "/var/") {
		return ""
	}
	return string(releaseInBinary.Find(n.read(program)))
}

// powerOff cuts the power. Whatever was written counts as synced.
func (n *Node) powerOff() {
	if !n.up {
		return
	}
	n.logf("loses power")
	n.up = false
	n.cluster.noteMishap()
	n.killProcesses(func(*process) bool { return true })
	n.stopKubelet()
	for _, pod := range n.sortedStaticPods() {
		pod.stop(simetcd.ByFault)
	}
	clear(n.listening)
	n.apiPort = nil
}

func (n *Node) boot() {
	if n.up {
		return
	}
	n.logf("boots")
	n.up = true
	n.boots++
	n.restartKubelet()
	for _, name := range sortedKeys(n.guards) {
		if g := n.guards[name]; g.state == armed {
			g.startTimer()
		}
	}
}

// RestartKubelet is a kubelet that exits, and that systemd starts again.
func (n *Node) RestartKubelet() { n.cluster.Do(n.restartKubelet) }

// KubeletStarts counts the kubelet's processes so far.
func (n *Node) KubeletStarts() (count int) {
	n.cluster.Do(func() { count = n.kubeletStarts })
	return count
}

// PowerOff takes the machine away for good.
func (n *Node) PowerOff() { n.cluster.Do(n.powerOff) }

func (n *Node) reboot(away time.Duration) {
	if n.up {
		n.powerOff()
		n.cluster.after(away, n.boot)
		n.cluster.healsIn(away)
	}
}
