package join

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const (
	workerTries        = 3
	sampledKubelets    = 32
	defaultKubeletPort = 10250
)

// inspectOthers lists the nodes, and enters one that stays a worker. One that cannot be entered is no reason to refuse.
func (j *job) inspectOthers(ctx context.Context) (err error) {
	j.nodes, err = cluster.AllNodes(ctx, j.Session.Client)
	if err != nil {
		return err
	}
	workers := j.workers()
	// A taint may mean a node that is special, or not real.
	slices.SortStableFunc(workers, func(a, b *cluster.Node) int { return rank(takesAnyPod(b)) - rank(takesAnyPod(a)) })
	for _, node := range workers[:min(len(workers), workerTries)] {
		findings, err := j.Enter(ctx, node)
		switch {
		case node.Host != nil:
			j.worker, j.noWorker = node, ""
			return nil
		case err != nil:
			j.noWorker = node.Name + ": " + err.Error()
		case len(findings) > 0:
			j.noWorker = node.Name + ": " + findings[0].Problem
		}
	}
	return ctx.Err()
}

func (j *job) workers() []*cluster.Node {
	return slices.DeleteFunc(j.remaining(), func(node *cluster.Node) bool {
		return j.State.Nodes[node.Name] != nil || node.RunsWindows()
	})
}

// kubeletAddresses maps the host:port at which an API server would call a kubelet to its node. It has every node that
// is entered, and an even sample of the rest. It is empty if such calls go through a tunnel.
func (c *candidate) kubeletAddresses() map[string]string {
	flags := c.job.reachedPeers()[0].Manifests.Flags(kubeadm.APIServer)
	if _, tunnelled := flags.Get("egress-selector-config-file"); tunnelled {
		return nil
	}
	preferred, _ := flags.Get("kubelet-preferred-address-types")
	types := strings.Split(cmp.Or(preferred, "Hostname,InternalDNS,InternalIP,ExternalDNS,ExternalIP"), ",")
	addresses, stride := map[string]string{}, len(c.job.nodes)/sampledKubelets+1
	for i, node := range c.job.nodes {
		entered := c.job.State.Nodes[node.Name] != nil || node == c.job.worker
		if address := kubeletAddress(node.Object, types); address != "" && node.Name != c.Name && node.Ready() &&
			(entered || i%stride == 0) {
			addresses[address] = node.Name
		}
	}
	return addresses
}

func kubeletAddress(node *corev1.Node, preferred []string) string {
	for _, wanted := range preferred {
		for _, address := range node.Status.Addresses {
			if string(address.Type) == wanted {
				return net.JoinHostPort(address.Address, strconv.Itoa(int(kubeletPort(node))))
			}
		}
	}
	return ""
}

func kubeletPort(node *corev1.Node) uint16 {
	return uint16(cmp.Or(node.Status.DaemonEndpoints.KubeletEndpoint.Port, defaultKubeletPort))
}
