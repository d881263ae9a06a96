package endpoint

import (
	"path"
	"slices"
	"strconv"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// route decides which clients move.
type route struct {
	to Address
	// previous are the endpoints that the cluster has had until now.
	previous []Address
	// servers are the API servers' own addresses.
	servers []Address
}

// newRoute collects the addresses that clients must leave.
// It takes further old addresses from the user and from an interrupted run.
func newRoute(state *cluster.State, to Address, further ...Address) route {
	r := route{to: to}
	for _, node := range state.ControlPlane() {
		if own, known := node.APIEndpoint(); known {
			r.servers = append(r.servers, addressOfEndpoint(own))
		}
	}
	var previous []Address
	switch host, port := state.Config.Endpoint(); {
	case host == "":
		previous = slices.Clone(r.servers)
	case port != "":
		previous = []Address{newAddress(host, port)}
	default:
		for _, server := range r.servers {
			previous = append(previous, newAddress(host, strconv.Itoa(int(server.port))))
		}
	}
	if published, err := addressOfServer(state.ClusterInfoServer); err == nil {
		previous = append(previous, published)
	}
	for _, address := range append(previous, further...) {
		if address != to && !slices.Contains(r.previous, address) {
			r.previous = append(r.previous, address)
		}
	}
	return r
}

// isOld reports whether a client at that address must move.
// It counts an API server's own address too: that is where clients were before the cluster had an endpoint.
func (r route) isOld(address Address) bool {
	return address != r.to && (slices.Contains(r.previous, address) || slices.Contains(r.servers, address))
}

func (r route) isServerHost(host string) bool {
	return slices.ContainsFunc(r.servers, func(server Address) bool { return server.host == host })
}

type verdict int

const (
	stays verdict = iota
	moves
	// elsewhere is an address that the cluster's configuration does not explain.
	elsewhere
)

// judge decides about a node's kubeconfig. own is the node's API server, and zero on a worker.
func (r route) judge(file string, server, own Address) verdict {
	local := server == own || server.isLoopback() && server.port == own.port
	// These two are for people, and get copied off the node,
	// so they follow an endpoint that was the node's own address.
	forAdmins := file == kubeadm.AdminKubeconfig || file == kubeadm.SuperAdminKubeconfig
	switch {
	case server == r.to, local && (!forAdmins || !slices.Contains(r.previous, server)):
		return stays
	case r.isOld(server):
		return moves
	}
	return elsewhere
}

// readers maps each kubeconfig of a node to the static pod that reads it as it starts, if one does.
var readers = map[string]string{
	kubeadm.KubeletKubeconfig:                                   "",
	kubeadm.AdminKubeconfig:                                     "",
	kubeadm.SuperAdminKubeconfig:                                "",
	path.Join(kubeadm.KubernetesDir, "controller-manager.conf"): kubeadm.ControllerManager,
	path.Join(kubeadm.KubernetesDir, "scheduler.conf"):          kubeadm.Scheduler,
}
