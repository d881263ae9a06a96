package join

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func (j *job) inspectEtcd(ctx context.Context) error {
	if !j.config.StackedEtcd() {
		return nil
	}
	var seeds, ours []string
	for _, p := range j.peers {
		seeds = append(seeds, p.EtcdClientURLs()...)
	}
	for _, c := range j.candidates {
		if c.resumed {
			ours = append(ours, c.record.EtcdPeerURL)
		}
	}
	files := j.reachedPeers()[0].files
	ca, cert, key := j.config.StackedEtcdClientFiles()
	credentials := etcd.Credentials{CA: files[ca].Data, Cert: files[cert].Data, Key: files[key].Data}
	var err error
	if j.etcd, err = etcd.NewClient(credentials, seeds, j.dialEtcd); err == nil {
		j.etcdStatus, err = j.etcd.Status(ctx)
	}
	if err != nil {
		j.report(check.EtcdUnasked(j.config, err))
		return ctx.Err()
	}
	voters := len(j.etcdStatus.Voters())
	for _, c := range j.candidates {
		if !c.alreadyVotes() {
			voters++
		}
	}
	j.report(check.Etcd(j.etcdStatus, j.state.ControlPlane(), ours), check.MemberCount(voters))
	return nil
}

// alreadyVotes reports whether an interrupted run got as far as promoting the node's member.
func (c *candidate) alreadyVotes() bool {
	member, found := c.etcdStatus.ByPeerURL(c.record.EtcdPeerURL)
	return c.resumed && found && !member.Learner
}

// checkEtcdIdentities makes sure that each new member is new, whatever the patches say. A member is known
// by its peer URL, so an undo would otherwise remove the one that has that URL already.
func (j *job) checkEtcdIdentities() {
	members := slices.Clone(j.etcdStatus.Members)
	for _, c := range j.candidates {
		if c.manifests[kubeadm.Etcd] == nil {
			continue
		}
		flags := c.manifests.Flags(kubeadm.Etcd)
		name, _ := flags.Get("name")
		urls, _ := flags.Get("initial-advertise-peer-urls")
		member := etcd.Member{Name: name, PeerURLs: strings.Split(urls, ",")}
		if c.resumed {
			members = slices.DeleteFunc(members, func(m etcd.Member) bool { return slices.Contains(m.PeerURLs, c.record.EtcdPeerURL) })
		}
		j.report(check.NewMember(c.machine, member, c.record.EtcdPeerURL, members))
		members = append(members, member)
	}
}

// dialEtcd goes through the member's own node if that is a peer. Others, and so the new members, are
// reached from a peer: that proves the path, and does not depend on a kubelet that we restart.
func (j *job) dialEtcd(ctx context.Context, address string) (net.Conn, error) {
	peers := j.reachedPeers()
	target, _ := netip.ParseAddrPort(address)
	if index := slices.IndexFunc(peers, func(p *peer) bool { return p.machine.Addresses[target.Addr()] != "" }); index >= 0 {
		return peers[index].host.Dial(ctx, address)
	}
	var failures []error
	for _, p := range peers {
		conn, err := p.host.Dial(ctx, address)
		if err == nil {
			return conn, nil
		}
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

// checkNetwork tries the connections that etcd will need.
func (c *candidate) checkNetwork(ctx context.Context) error {
	if !c.config.StackedEtcd() {
		unreachable, err := c.host.Unreachable(ctx, hostPorts(c.config.Etcd.External.Endpoints)...)
		c.report(check.ExternalEtcd(c.name, unreachable))
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		var urls []string
		for _, p := range c.peers {
			urls = append(urls, p.EtcdPeerURLs()...)
		}
		unreachable, err := c.host.Unreachable(ctx, hostPorts(urls)...)
		c.report(check.PeerPorts(c.name, c.name, unreachable))
		return err
	})
	group.Go(func() error { return c.checkInbound(ctx) })
	return group.Wait()
}

// checkInbound has every other future member connect to this node, on the ports that the first peer's etcd uses.
func (c *candidate) checkInbound(ctx context.Context) error {
	var addresses []string
	model := c.reachedPeers()[0]
	for _, theirs := range hostPorts(slices.Concat(model.EtcdPeerURLs(), model.EtcdClientURLs())) {
		if parsed, err := netip.ParseAddrPort(theirs); err == nil && !c.machine.Listening[parsed.Port()] {
			addresses = append(addresses, netip.AddrPortFrom(c.address(), parsed.Port()).String())
		}
	}
	if addresses = slices.Compact(slices.Sorted(slices.Values(addresses))); len(addresses) == 0 || c.found[etcdGuard] != "" {
		return nil
	}
	stop, noListener := c.host.Listen(ctx, addresses...)
	if noListener == nil {
		defer stop()
	}
	var sources []*host.Host
	for _, p := range c.reachedPeers() {
		sources = append(sources, p.host)
	}
	for _, other := range c.candidates {
		if other != c && other.host != nil {
			sources = append(sources, other.host)
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, source := range sources {
		group.Go(func() error {
			unreachable, err := source.Unreachable(ctx, addresses...)
			// With no listener, a refusal is the best answer there can be.
			maps.DeleteFunc(unreachable, func(_, reason string) bool { return noListener != nil && reason == "connection refused" })
			c.report(check.PeerPorts(c.name, source.Node, unreachable))
			return err
		})
	}
	return group.Wait()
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
