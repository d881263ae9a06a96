package check

import (
	"fmt"
	"strings"
)

// Firewall words the findings about connections that a joining node needs. All have one cure, which names every port.
type Firewall struct {
	Joining              string
	APIPort, KubeletPort uint16
	// EtcdPorts are the ports of a stacked etcd, and empty for an external one.
	EtcdPorts []string
}

func (f Firewall) cure() string {
	cure := fmt.Sprintf(
		"allow TCP port %d to %s from every node, the pods and the load balancer, and port %d from it to every node",
		f.APIPort, f.Joining, f.KubeletPort)
	if len(f.EtcdPorts) > 0 {
		cure += fmt.Sprintf("; and ports %s between all control-plane nodes, in both directions",
			strings.Join(f.EtcdPorts, " and "))
	}
	return cure
}

// Etcd reports an etcd address that a node cannot connect to.
func (f Firewall) Etcd(from, address, reason string) Findings {
	return EtcdPeerPort.Block(f.Joining,
		fmt.Sprintf("%s cannot reach etcd's port at %s: %s", from, address, reason), f.cure())
}

// API reports a node that cannot connect to the joining one's API server.
func (f Firewall) API(from, address, reason string) Findings {
	return APIPort.Block(f.Joining,
		fmt.Sprintf("%s cannot reach the API server's port at %s: %s; "+
			"a share of its connections to the kubernetes Service would fail", from, address, reason), f.cure())
}

// Kubelet reports a kubelet that the joining node cannot connect to.
func (f Firewall) Kubelet(of, address, reason string) Findings {
	return KubeletPort.Block(f.Joining,
		fmt.Sprintf("it cannot reach %s's kubelet at %s: %s; exec and logs through its API server would fail",
			of, address, reason), f.cure())
}

// Untried warns that no worker could try the API server's port.
func (f Firewall) Untried(why string) Findings {
	return APIPort.Warn(f.Joining, "no worker could try its API server's port: "+why, f.cure())
}

// KubeletProxyPort reports a port on which the node's own kubelet reaches the API, through a local proxy.
func KubeletProxyPort(node string, port uint16, component string) Findings {
	return Ports.Block(node,
		fmt.Sprintf("port %d, which %s needs, is in use by the proxy through which its kubelet reaches the API",
			port, component),
		"leave that proxy running, or the node is cut off. If an installer such as Kubespray put it there, "+
			"add the node to the control plane "+
			"with that installer, which tells the other nodes' proxies too; "+
			"otherwise first point the kubelet and kube-proxy at a shared endpoint")
}
