package join

import (
	"cmp"
	"context"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/host"
)

// checkNetwork tries the connections that etcd and the API server will need, both ways.
func (c *candidate) checkNetwork(ctx context.Context) error {
	if c.record.Committed {
		return nil
	}
	// An interrupted run's hold on the API port would pass for a firewall. It is swept like that run's helper pods.
	if c.resumed && c.job.Session.HoldsLock() {
		if err := controlplane.StopSteering(ctx, c.Host); err != nil {
			return err
		}
	}
	wall := check.Firewall{
		Joining: c.Name, APIPort: c.identity.Endpoint.Port(), KubeletPort: kubeletPort(c.job.peers[0].Object),
	}
	model := c.job.reachedPeers()[0]
	if c.config().StackedEtcd() {
		for _, address := range hostPorts(slices.Concat(model.EtcdPeerURLs(), model.EtcdClientURLs())) {
			_, port, _ := net.SplitHostPort(address)
			wall.EtcdPorts = append(wall.EtcdPorts, port)
		}
		wall.EtcdPorts = slices.Compact(slices.Sorted(slices.Values(wall.EtcdPorts)))
	}
	return await.All(ctx,
		func(ctx context.Context) error { return c.checkOutbound(ctx, wall) },
		func(ctx context.Context) error { return c.checkInbound(ctx, wall) })
}

// checkOutbound has the node connect to etcd's members and to kubelets.
func (c *candidate) checkOutbound(ctx context.Context, wall check.Firewall) error {
	var members []string
	for _, p := range c.job.peers {
		members = append(members, p.EtcdPeerURLs()...)
	}
	if !c.config().StackedEtcd() {
		members = c.config().Etcd.External.Endpoints
	}
	kubelets := c.kubeletAddresses()
	unreachable, err := c.Host.Unreachable(ctx, slices.AppendSeq(hostPorts(members), maps.Keys(kubelets))...)
	if err != nil {
		return err
	}
	var silent []string
	for address, reason := range unreachable {
		switch {
		case kubelets[address] != "":
			silent = append(silent, address)
		case c.config().StackedEtcd():
			c.job.Report(wall.Etcd(c.Name, address, reason))
		default:
			c.job.Report(check.ExternalEtcdUnreachable(c.Name, map[string]string{address: reason}))
		}
	}
	for address, node := range kubelets {
		if unreachable[address] == "" {
			c.kubelets = append(c.kubelets, node)
		}
	}
	if len(silent) == 0 {
		return nil
	}
	// A kubelet that a peer cannot reach either is no fault of this node's.
	forAll, err := c.job.reachedPeers()[0].Host.Unreachable(ctx, silent...)
	for _, address := range silent {
		if err == nil && forAll[address] == "" {
			c.job.Report(wall.Kubelet(kubelets[address], address, unreachable[address]))
		}
	}
	return err
}

// checkInbound has every other future member connect to this node's ports, and a worker to the API server's.
func (c *candidate) checkInbound(ctx context.Context, wall check.Firewall) error {
	api := c.identity.Endpoint.String()
	var etcdAddresses []string
	for _, port := range wall.EtcdPorts {
		if number, err := strconv.ParseUint(port, 10, 16); err == nil && !c.Machine.Listening[uint16(number)] &&
			c.found[etcdGuard] == "" {
			etcdAddresses = append(etcdAddresses, net.JoinHostPort(c.address().String(), port))
		}
	}
	// An interrupted run's API server may want its port at any moment.
	listeners := slices.Clone(etcdAddresses)
	if !c.Machine.Listening[wall.APIPort] && c.found[startGuard] == "" {
		listeners = append(listeners, api)
	}
	if len(listeners) > 0 {
		stop, err := c.Host.Listen(ctx, listeners...)
		if err != nil {
			listeners = nil
		} else {
			defer stop()
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	try := func(source *host.Host, observes bool, addresses ...string) {
		group.Go(func() error {
			unreachable, err := source.Unreachable(ctx, addresses...)
			// With no listener, a refusal is the best answer there can be.
			maps.DeleteFunc(unreachable, func(address, reason string) bool {
				return reason == "connection refused" && !slices.Contains(listeners, address)
			})
			c.noteInbound(wall, source, unreachable, observes)
			return err
		})
	}
	all := append(slices.Clone(etcdAddresses), api)
	for _, p := range c.job.reachedPeers() {
		try(p.Host, true, all...)
	}
	for _, other := range c.job.candidates {
		if other != c && other.Host != nil {
			try(other.Host, false, all...)
		}
	}
	if c.job.worker != nil {
		try(c.job.worker.Host, true, api)
	} else if c.job.noWorker != "" {
		c.job.Report(wall.Untried(c.job.noWorker))
	}
	return group.Wait()
}

func (c *candidate) noteInbound(wall check.Firewall, source *host.Host, unreachable map[string]string, observes bool) {
	api := c.identity.Endpoint.String()
	for address, reason := range unreachable {
		if address == api {
			c.job.Report(wall.API(source.Node, address, reason))
		} else {
			c.job.Report(wall.Etcd(source.Node, address, reason))
		}
	}
	if observes && unreachable[api] == "" {
		c.observing.Lock()
		defer c.observing.Unlock()
		c.observers = append(c.observers, source)
	}
}

func hostPorts(urls []string) []string {
	var addresses []string
	for _, text := range urls {
		if parsed, err := url.Parse(text); err == nil {
			addresses = append(addresses, net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), parsed.Scheme)))
		}
	}
	return addresses
}
