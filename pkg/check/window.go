package check

import (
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
		"etcd has two members, so it loses its quorum, and the API is away, during each window",
		"add a third with `kubectl cpjoin node`, or consent with --ignore-checks="+string(EtcdTwoMembers))
}

// WindowOutage warns of the reason that OutageReason gives, if any.
func WindowOutage(reason string) Findings {
	if reason == "" {
		return nil
	}
	return RestartOutage.Warn("",
		"the API is away for some seconds during a window, because "+reason+"; running workloads are not affected",
		"choose a quiet time; three control-plane nodes behind a load balancer that checks /readyz have no outage")
}

// OutageReason says why clients cannot go to another of the control plane's machines during a window, or is empty.
func OutageReason(config kubeadm.ClusterConfiguration, machines []cluster.Machine, voters int) string {
	endpoint, _ := config.Endpoint()
	switch {
	case len(machines) == 1:
		return "the cluster has one control-plane node"
	case voters == 2:
		return "etcd has two members"
	case endpoint == "":
		return "the cluster has no controlPlaneEndpoint"
	}
	return endpointOutage(endpoint, machines)
}
