package check

import (
	"cmp"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// EtcdUnreachable reports a stacked etcd whose health could not be learnt.
func EtcdUnreachable(config kubeadm.ClusterConfiguration, err error) Findings {
	return EtcdHealth.Block("", "etcd cannot be asked for its health: "+err.Error(),
		"look at the etcd pods' logs, and at "+config.PKI("etcd/healthcheck-client.crt")+" on the control-plane nodes")
}

// WindowLosesQuorum reports an etcd that cannot spare a member for a window, although it has several.
func WindowLosesQuorum(voters int) Findings {
	if voters != 2 {
		return nil
	}
	return EtcdTwoMembers.Block("",
		"etcd has two members, so it loses its quorum, and the API is down, at each restart",
		"add a third with `kubectl cpjoin node`, or consent with --ignore-checks="+string(EtcdTwoMembers))
}

// WindowOutage warns of the reason that OutageReason gives, if any.
func WindowOutage(reason string) Findings {
	if reason == "" {
		return nil
	}
	return RestartOutage.Warn("",
		"the API is down for some seconds at each restart, because "+reason+"; running workloads are not affected",
		"choose a quiet time; three control-plane nodes behind one endpoint have no outage")
}

// RebootOutage is WindowOutage for a machine that goes down.
func RebootOutage(reason string) Findings {
	return RestartOutage.Warn("", "the API may be down while a control-plane node reboots, because "+reason,
		"choose a quiet time; three control-plane nodes behind one endpoint have no outage")
}

// NoForwarding warns of a node that cannot hand its connections to a peer during its window, if there is an obstacle.
// stranded is what OutageReason says.
func NoForwarding(node, obstacle, stranded string) Findings {
	if obstacle == "" {
		return nil
	}
	effect := "a load balancer that does not retry fails this node's share of them until its health check notices"
	if stranded != "" {
		effect = "the API may be down for that time, since " + stranded
	}
	return RestartOutage.Warn(node,
		"it refuses new connections to the API for some seconds while it restarts, because "+obstacle+"; "+effect,
		"install nftables or iptables there, and let the control-plane nodes reach each other's API port; "+
			"or choose a quiet time")
}

// VirtualAddressMayMove warns of a node that cannot forward what its own programs send to loopback.
func VirtualAddressMayMove(node string) Findings {
	return RestartOutage.Warn(node,
		"it cannot forward connections to 127.0.0.1 while it restarts; if that is where the endpoint's "+
			"VIP is watched, as by kube-vip, the address moves, and the API is briefly down",
		"choose a quiet time; forwarding them needs systemd-socket-proxyd, the kernel's TPROXY, and ::1 on loopback")
}

// NoWithdrawal warns of a node whose API port will close before a load balancer has let go, if there is an obstacle.
func NoWithdrawal(node, obstacle string) Findings {
	if obstacle == "" {
		return nil
	}
	return RestartOutage.Warn(node,
		"its API port closes without notice, because "+obstacle+"; a load balancer that does not retry fails "+
			"this node's share of new connections until its health check notices",
		"take it out of the load balancer first")
}

// ForwardingFails reports a forwarding that the plan has counted on, and that a peer has not seen work.
func ForwardingFails(node string, cause error) Findings {
	return APIForwarding.Block(node, cause.Error(),
		"look at its firewall, or accept that it refuses connections during its restart, with --ignore-checks="+
			string(APIForwarding))
}

// UnavoidableOutage says why no other of that many control-plane nodes can serve during a window, or is empty.
func UnavoidableOutage(config kubeadm.ClusterConfiguration, nodes, voters int) string {
	switch {
	case nodes == 1:
		return "the cluster has one control-plane node"
	case voters == 2:
		return "etcd has two members"
	case config.ControlPlaneEndpoint == "":
		return "the cluster has no controlPlaneEndpoint"
	}
	return ""
}

// OutageReason says why clients would not go to another of the control plane's machines by themselves while one's API
// server is stopped, or is empty.
func OutageReason(config kubeadm.ClusterConfiguration, machines []cluster.Machine, voters int) string {
	endpoint, _ := config.Endpoint()
	return cmp.Or(UnavoidableOutage(config, len(machines), voters), endpointOutage(endpoint, machines))
}
