package status

import (
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

type unseenList []Unseen

// add notes something that could not be seen. Nodes that share a gap share one entry.
func (l *unseenList) add(what, why string, nodes ...string) {
	if index := slices.IndexFunc(*l, func(u Unseen) bool { return u.What == what && u.Why == why }); index >= 0 {
		(*l)[index].Nodes = append((*l)[index].Nodes, nodes...)
		return
	}
	*l = append(*l, Unseen{What: what, Nodes: nodes, Why: why})
}

func (l *unseenList) addIf(condition bool, what, why string) {
	if condition {
		l.add(what, why)
	}
}

func (l *unseenList) addFailure(err error, what, ifDenied string) {
	if apierrors.IsForbidden(err) {
		l.add(what, ifDenied)
	} else if err != nil {
		l.add(what, err.Error())
	}
}

func (s *survey) unseen() []Unseen {
	list := unseenList{}
	list.addIf(s.denied.Version, "the API server's version", "you may not get /version")
	list.addIf(s.denied.Config, "the cluster's configuration", "you may not get ConfigMap kube-system/kubeadm-config")
	list.addIf(s.denied.ClusterInfo, "the endpoint that joining nodes are told",
		"you may not get ConfigMap kube-public/cluster-info")
	list.addIf(s.denied.Nodes, "whether the nodes are Ready, and any that has no mirror pod",
		"you may not get and list nodes")
	list.addIf(s.denied.Pods, "the components and the API endpoints", "you may not list pods in kube-system")
	list.addFailure(s.activity.lockErr, "whether an operation is under way", "you may not get Lease kube-system/cpjoin")
	list.addFailure(s.activity.journalErr, "unfinished work", "you may not get ConfigMap kube-system/cpjoin-journal")
	for _, n := range s.nodes {
		if s.down(n) {
			list.add("the node's present state", "it is down or cut off", n.Name)
			continue
		}
		if n.api.err != nil {
			list.add("the served certificate", n.api.err.Error(), n.Name)
		}
		if n.kubeletServer() == "" {
			why := "the kubelet's metrics do not show it"
			if n.kubelet.err != nil {
				why = n.kubelet.err.Error()
			}
			list.add("where the kubelet points", why, n.Name)
		}
		if s.deep && n.inside == nil {
			list.add("kubeadm's version, manifests and certificates on disk", s.whyNotInside(n), n.Name)
		}
	}
	if name := s.state.EndpointName(); name != "" && len(s.insideMachines()) == 0 {
		list.add("where "+name+" leads from the nodes", "only --deep resolves it there")
	}
	list.addIf(!s.deep, "etcd's own view, kubeadm's version and certificates on disk", "pass --deep")
	list.addIf(s.deep && s.etcd == nil && s.etcdProblem == nil, "etcd's own view",
		"no helper pod is on a node that has a client certificate for it")
	return list
}

func (s *survey) whyNotInside(n *node) string {
	switch {
	case n.outside != nil:
		return n.outside.Error()
	case len(s.deepObstacles) > 0:
		return "you may not run helper pods"
	case n.kubelet.silent:
		return n.kubelet.err.Error()
	}
	return "helper pods need the Nodes and kubeadm-config"
}
