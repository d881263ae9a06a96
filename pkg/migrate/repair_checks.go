package migrate

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// checkRestarts holds back every repair unless the whole control plane is well. The rest of the migration goes on.
func (j *job) checkRestarts(ctx context.Context) error {
	repairing := slices.DeleteFunc(slices.Clone(j.nodes), func(n *node) bool { return len(n.repairs) == 0 })
	if len(repairing) == 0 {
		return nil
	}
	var obstacles check.Findings
	for _, peer := range j.state.ControlPlane() {
		// The timer of a node that is out of reach may be about to restart its etcd.
		if !peer.Ready() || slices.ContainsFunc(j.nodes, func(n *node) bool { return n.Name == peer.Name && n.host == nil && n.journaled }) {
			obstacles = append(obstacles, check.NodeNotReady.Block("", "control-plane node "+peer.Name+" is out of reach", "bring it back")...)
		}
	}
	if len(obstacles) == 0 && j.state.Config.StackedEtcd() {
		status, err := j.connectEtcd(ctx, repairing)
		if obstacles = check.Etcd(status, j.state.ControlPlane(), nil); err != nil {
			obstacles = check.EtcdHealth.Block("", "etcd cannot be asked for its health: "+err.Error(), "look at the etcd pods' logs")
		}
		if voters := len(status.Voters()); voters < 3 && len(obstacles) == 0 {
			j.warnOfOutage(kubeadm.Etcd, fmt.Sprintf("etcd has %d of the 3 members that it needs to do without one", voters))
		}
	}
	for _, n := range repairing {
		for _, obstacle := range obstacles {
			obstacle.Node, obstacle.Problem = n.Name, "its endpoint annotations need repair, but its static pods cannot restart while "+obstacle.Problem
			n.obstacles, n.repairs = append(n.obstacles, obstacle), nil
		}
	}
	if len(j.state.ControlPlane()) == 1 || j.state.Config.ControlPlaneEndpoint == "" ||
		slices.ContainsFunc(check.Endpoint(j.state), func(f check.Finding) bool { return f.Check == check.EndpointIsNode }) {
		j.warnOfOutage(kubeadm.APIServer, "the cluster's endpoint leads to one API server only")
	}
	return ctx.Err()
}

// warnOfOutage reckons with the API server's restart in etcd's window too.
func (j *job) warnOfOutage(component, why string) {
	for _, n := range j.nodes {
		if slices.ContainsFunc(n.repairs, func(r repair) bool { return r.component == component || component == kubeadm.APIServer }) {
			n.notes = append(n.notes, check.RestartOutage.Warn(n.Name,
				fmt.Sprintf("the API may be away while %s restarts, because %s; workloads keep running", component, why), "choose a quiet moment")...)
		}
	}
}

func (j *job) connectEtcd(ctx context.Context, through []*node) (etcd.Status, error) {
	ca, cert, key := j.state.Config.StackedEtcdClientFiles()
	files, err := through[0].host.Read(ctx, 0, ca, cert, key)
	if err != nil {
		return etcd.Status{}, err
	}
	var seeds []string
	for _, peer := range j.state.ControlPlane() {
		// A wrong annotation may name any machine, so it serves only where the flags, which come last, give nothing.
		if urls := peer.EtcdClientURLs(); len(urls) > 0 {
			seeds = append(seeds, urls[len(urls)-1])
		}
	}
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		var failures []error
		for _, n := range through {
			conn, err := n.host.Dial(ctx, address)
			if err == nil {
				return conn, nil
			}
			failures = append(failures, err)
		}
		return nil, errors.Join(failures...)
	}
	if j.etcd, err = etcd.NewClient(etcd.Credentials{CA: files[ca].Data, Cert: files[cert].Data, Key: files[key].Data}, seeds, dial); err != nil {
		return etcd.Status{}, err
	}
	if slices.ContainsFunc(through, func(n *node) bool { return n.journaled }) {
		// If it stays unwell, that is a finding.
		_ = j.session.Show("wait for etcd, which an interrupted run may be restarting", func() error { return j.awaitEtcd(ctx) })
	}
	return j.etcd.Status(ctx)
}
