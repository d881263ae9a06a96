package sim

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/test/sim/api"
)

const (
	kubeletStartTime  = 700 * time.Millisecond
	kubeletReaction   = 200 * time.Millisecond
	heartbeatInterval = 10 * time.Second
	// restartDelay is systemd's for the kubelet, and the kubelet's for a container.
	restartDelay = 10 * time.Second
)

// kubelet is one process of that program. It reads its files once, as it starts.
type kubelet struct {
	node    *Node
	version string
	command []string
	// server is the host and port in its kubeconfig, and local means that this is the node's own.
	server  string
	local   bool
	configz []byte
	serving bool
	// awake means that a sync is due, and reported that the Node shows this process.
	awake, reported bool
	// waitingSince times the pods that take a while to start or to stop.
	waitingSince map[string]time.Time
}

var configzs memo[[2]string, []byte]

func (n *Node) loadKubelet() (*kubelet, error) {
	k := &kubelet{node: n, version: n.binaryVersion("kubelet"), server: serverIn(n.read(kubeadm.KubeletKubeconfig))}
	k.local, k.waitingSince = k.server == n.at(apiPort), map[string]time.Time{}
	_, flags, _ := strings.Cut(string(n.read(kubeadm.KubeletFlags)), "=")
	k.command = append([]string{
		"/usr/bin/kubelet", "--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf",
		"--kubeconfig=" + kubeadm.KubeletKubeconfig, "--config=" + kubeadm.KubeletConfig,
	}, strings.Fields(strings.Trim(flags, "\"\n"))...)
	_, parsed := kubeadm.ParseFlags(k.command)
	socket, _ := parsed.Get("container-runtime-endpoint")
	text := n.read(kubeadm.KubeletConfig)
	k.configz = configzs.get([2]string{string(text), socket}, func() []byte { return configzOf(text, socket) })
	if k.version == "" || k.server == "" || k.configz == nil {
		return nil, errors.New("its program, its kubeconfig or its configuration is missing or unreadable")
	}
	return k, nil
}

func configzOf(text []byte, socketFlag string) []byte {
	settings := map[string]any{
		"port": kubeletPort, "address": "0.0.0.0", "enableServer": true, "enableDebuggingHandlers": true,
	}
	if len(text) == 0 || yaml.Unmarshal(text, &settings) != nil {
		return nil
	}
	inFile, _ := settings["containerRuntimeEndpoint"].(string)
	settings["containerRuntimeEndpoint"] = cmp.Or(socketFlag, inFile, "unix:///run/containerd/containerd.sock")
	return must(json.Marshal(map[string]any{"kubeletconfig": settings}))
}

func (n *Node) stopKubelet() {
	n.kubelet, n.kubeletWanted, n.cluster.changed = nil, false, true
}

// queueKubeletRestart is `systemctl restart --no-block kubelet`.
func (n *Node) queueKubeletRestart() {
	n.stopKubelet()
	n.cluster.after(20*time.Millisecond, func() {
		if n.up {
			n.restartKubelet()
		}
	})
}

func (n *Node) restartKubelet() {
	k, err := n.loadKubelet()
	n.kubelet, n.kubeletWanted, n.cluster.changed = k, true, true
	if err != nil {
		n.logf("the kubelet exits: %v", err)
		n.cluster.after(restartDelay, func() {
			if n.kubeletWanted && n.kubelet == nil {
				n.restartKubelet()
			}
		})
		return
	}
	n.kubeletStarts++
	n.logf("kubelet %s starts, for %s", k.version, k.server)
	k.after(cmp.Or(n.cluster.latency.KubeletStart, kubeletStartTime), k.serve)
}

// after does nothing once the process has ended.
func (k *kubelet) after(wait time.Duration, act func()) {
	k.node.cluster.after(wait, func() {
		if k.node.kubelet == k {
			act()
		}
	})
}

func (k *kubelet) serve() {
	k.serving = true
	k.sync()
	k.beat()
}

func (k *kubelet) connected() bool { return k.node.cluster.serves(k.server) }

// kubeletAnswers is false for a kubelet whose own API server is away, since it cannot authorize a request.
func (n *Node) kubeletAnswers() bool {
	return n.kubelet != nil && n.kubelet.serving && n.kubelet.connected()
}

func (n *Node) wakeKubelet() {
	k := n.kubelet
	if k == nil || k.awake || !k.serving {
		return
	}
	k.awake = true
	k.after(kubeletReaction, func() {
		k.awake = false
		k.sync()
	})
}

func (c *Cluster) wakeKubelets() {
	c.changed = true
	for _, n := range c.Nodes {
		n.wakeKubelet()
	}
}

func (k *kubelet) sync() {
	k.syncStaticPods()
	if !k.connected() {
		return
	}
	if !k.reported {
		k.report()
	}
	k.syncMirrorPods()
	k.syncBoundPods()
}

func (k *kubelet) beat() {
	if k.connected() {
		k.report()
	}
	k.after(heartbeatInterval, k.beat)
}

// report renews the lease, and corrects the Node if that shows another process or none.
func (k *kubelet) report() {
	n, server := k.node, k.node.cluster.API
	api.Edit(server, corev1.NamespaceNodeLease, n.Name, func(lease *coordinationv1.Lease) {
		lease.Spec.RenewTime = new(metav1.NowMicro())
	})
	if !k.reported || time.Since(n.heardFrom) > nodeGracePeriod {
		api.Edit(server, "", n.Name, func(node *corev1.Node) {
			node.Status.NodeInfo.KubeletVersion, node.Status.NodeInfo.BootID = k.version, n.bootID()
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		})
	}
	k.reported, n.heardFrom = true, time.Now()
}
