package remove

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// checkEndpoint sees that the endpoint does not go with the node.
func (j *job) checkEndpoint(ctx context.Context) error {
	name, endpoint := j.options.Name, j.State.EndpointAddress()
	if endpoint == "" {
		if j.alive {
			j.Report(check.EndpointProblems(j.State))
		}
		return nil
	}
	addresses, own := j.endpointAddresses(), j.ownAddresses()
	if _, port, _ := net.SplitHostPort(endpoint); j.target != nil && port == j.apiAddress().port && j.servesLoopback() {
		own = append(own, slices.DeleteFunc(slices.Clone(addresses), func(address netip.Addr) bool {
			return !address.IsLoopback()
		})...)
	}
	if allAmong(addresses, own) {
		problem := fmt.Sprintf("controlPlaneEndpoint %s is its own address", endpoint)
		switch {
		case j.alive && j.mapsEndpointAlone():
			j.Report(check.NodeIsEndpoint.Block(name,
				fmt.Sprintf("%s there (%s), so as a worker it would have no API server", problem, addresses[0]),
				"point the name at a load balancer or another control-plane node, in this node's /etc/hosts"))
		case j.alive:
			j.Report(check.NodeIsEndpoint.Block(name, problem,
				"move the endpoint first, with `kubectl cpjoin endpoint set HOST:PORT`"))
		default:
			// The endpoint cannot be moved while a control-plane node is down.
			j.Report(check.AddressStillNeeded.Block(name, problem,
				"give that address to a load balancer; or ignore this check, "+
					"and run `kubectl cpjoin endpoint set HOST:PORT` afterwards"))
		}
		return nil
	}
	if j.target == nil || j.record.Committed {
		return nil
	}
	// On loopback there is a balancer for each node, which a worker needs too.
	for _, address := range slices.DeleteFunc(addresses, func(address netip.Addr) bool {
		return address.IsLoopback() || slices.Contains(own, address)
	}) {
		if j.target.Machine.Addresses[address] != "" {
			j.result.VirtualAddress = address
		}
		// If no node holds the address, a balancer elsewhere does, and the static pods are for something else.
		if j.result.VirtualAddress.IsValid() ||
			slices.ContainsFunc(j.peers, func(peer *cluster.Node) bool {
				return peer.Machine.Addresses[address] != ""
			}) {
			j.chooseEndpointPods()
		}
	}
	switch {
	case !j.result.VirtualAddress.IsValid():
		return j.checkFailover(ctx)
	case len(j.record.EndpointPods) == 0:
		j.Report(check.VirtualAddress.Block(name,
			fmt.Sprintf("it holds the endpoint's address %s, by something that is no static pod",
				j.result.VirtualAddress),
			"move the address to another node first, for instance by stopping keepalived here; "+
				"if it moves by itself once the API server stops, ignore this check"))
	}
	return nil
}

// ownAddresses returns the addresses that belong to the node alone.
// It leaves out the machine's other addresses, since a virtual one is among them.
func (j *job) ownAddresses() []netip.Addr {
	own := []netip.Addr{j.record.Endpoint.Addr()}
	if address, err := netip.ParseAddr(kubeadm.URLHost(j.record.EtcdPeerURL)); err == nil {
		own = append(own, address)
	}
	if j.node != nil {
		own = append(own, j.node.OwnAddresses()...)
	}
	return slices.DeleteFunc(own, func(address netip.Addr) bool { return !address.IsValid() })
}

// endpointAddresses returns the addresses to which the endpoint leads.
// It goes by what a name means on the nodes, since the workstation may know it by another address, or not at all.
func (j *job) endpointAddresses() []netip.Addr {
	name, _ := j.State.Config.Endpoint()
	if address, err := netip.ParseAddr(name); err == nil {
		return []netip.Addr{address}
	}
	from := cmp.Or(j.target, j.peers[0])
	return slices.Clone(from.Machine.EndpointAddresses)
}

// mapsEndpointAlone reports that the endpoint's name leads elsewhere on another node, as under sealos and KubeKey.
func (j *job) mapsEndpointAlone() bool {
	return slices.ContainsFunc(j.peers, func(peer *cluster.Node) bool {
		return len(peer.Machine.EndpointAddresses) > 0 && !allAmong(peer.Machine.EndpointAddresses, j.ownAddresses())
	})
}

// chooseEndpointPods picks the static pods to stop, each of which another node must run too.
func (j *job) chooseEndpointPods() {
	for file, pod := range staticpod.In(j.target.Files) {
		if !staticpod.ServesEndpoint(pod) {
			continue
		}
		if !slices.Contains(j.record.EndpointPods, file.Path) {
			j.record.EndpointPods = append(j.record.EndpointPods, file.Path)
		}
		if !slices.ContainsFunc(j.peers, func(peer *cluster.Node) bool { return runs(peer, pod) }) {
			j.Report(check.VirtualAddress.Block(j.options.Name,
				fmt.Sprintf("it is the last node that can hold the endpoint's address: "+
					"no other that is up has the static pod %s", pod.Name),
				fmt.Sprintf("put %s, and the files that it needs, on another control-plane node first", file.Path)))
		}
	}
}

func runs(node *cluster.Node, wanted *corev1.Pod) bool {
	for _, pod := range staticpod.In(node.Files) {
		if pod.Name == wanted.Name {
			return true
		}
	}
	return false
}

// checkFailover connects to the endpoint as the node's kubelet will, until another API server has answered.
// It also notes whether a balancer leads to this one.
func (j *job) checkFailover(ctx context.Context) error {
	endpoint, own := j.State.EndpointAddress(), j.ownCertificate()
	mayLeadHere := j.peers.Balanced(endpoint) && j.target.Manifests[kubeadm.APIServer] != nil
	var (
		problem  = errors.New("this node's own API server answers every connection")
		failures int
		others   = map[string]bool{}
	)
	for served, err := range controlplane.Answers(ctx, j.target.Host, endpoint, len(j.peers)+1) {
		if err != nil {
			problem, failures = err, failures+1
		} else {
			// A certificate that all servers share tells nothing, so both are taken to be so.
			if !bytes.Equal(served, own) {
				others[string(served)] = true
			}
			j.behindBalancer = j.behindBalancer || mayLeadHere && (own == nil || bytes.Equal(served, own))
		}
		if failures == 3 || len(others) > 0 && j.behindBalancer == mayLeadHere {
			break
		}
	}
	// A balancer may never lead a node to itself: it goes by the client's address, or cannot turn a connection back.
	j.behindBalancer = j.behindBalancer || mayLeadHere && (failures > 0 || len(others) < 2)
	if len(others) == 0 {
		j.Report(check.EndpointNoStandIn.Block(j.options.Name,
			fmt.Sprintf("from it, the endpoint %s leads to no other API server: %v", endpoint, problem),
			"add the other control-plane nodes to the load balancer; if it uses them only once this one fails, "+
				"or goes by the client's address, ignore this check"))
	}
	return cmp.Or(j.designWithdrawal(ctx), ctx.Err())
}
