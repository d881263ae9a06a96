package check

import (
	"fmt"
	"time"
)

// Silence reports a node that Kubernetes calls Ready, but of which one or both servers do not answer.
func Silence(node string, apiServer, kubelet bool) Findings {
	switch {
	case apiServer && kubelet:
		return NodeSilent.Block(node,
			"neither its API server nor its kubelet answers, although Kubernetes has not yet marked it NotReady",
			fmt.Sprintf("bring the machine back; if it is gone for good, run `kubectl cpjoin remove %s`", node))
	case apiServer:
		return NodeSilent.Warn(node, "its API server does not answer this workstation, although another node's does",
			"unless it is restarting or a firewall is in the way, see whether the machine and its kube-apiserver run")
	case kubelet:
		return NodeSilent.Warn(node, "its kubelet does not answer the API server",
			"unless it is restarting, see whether the machine and its kubelet run, and whether port 10250 is open")
	}
	return nil
}

// FirstExpiry reports the first of a node's certificates, or of its authorities, to end, if that is soon or past.
func FirstExpiry(node, certificate string, authority bool, end, now time.Time) Findings {
	notice, cure := leafNotice,
		"`kubectl cpjoin certs check` lists them all, and `kubectl cpjoin certs renew` renews those that kubeadm can"
	if authority {
		notice, cure = authorityNotice, "rotate this CA by hand: kubeadm renews none"
	}
	date := end.UTC().Format(time.DateOnly)
	switch {
	case now.After(end):
		return CertificatesExpire.Block(node, fmt.Sprintf("%s expired on %s", certificate, date), cure)
	case end.Sub(now) < notice:
		return CertificatesExpire.Warn(node, fmt.Sprintf("%s expires on %s", certificate, date), cure)
	}
	return nil
}

// UnaccountedMembers warns of members that etcd misses, beyond those of the nodes that are known to be unwell.
func UnaccountedMembers(count int) Findings {
	if count == 0 {
		return nil
	}
	return EtcdOrphanMember.Warn("",
		fmt.Sprintf("etcd's log says that it cannot reach %d more of its members than the nodes explain", count),
		"`kubectl cpjoin status --deep` names them; `kubectl cpjoin remove` takes out one that is gone for good")
}
