package join

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/etcd"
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
	j.etcd, err = etcd.NewClient(credentials, seeds, j.dialEtcd)
	if err == nil {
		j.etcdStatus, err = j.etcd.Status(ctx)
	}
	if err != nil {
		j.report(check.EtcdUnreachable(j.config, err))
		return ctx.Err()
	}
	voters := len(j.etcdStatus.Voters())
	for _, c := range j.candidates {
		if !c.alreadyVotes() {
			voters++
		}
	}
	j.report(check.EtcdProblems(j.etcdStatus, j.state.ControlPlane(), ours), check.EvenMemberCount(voters))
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
		j.report(check.MemberConflict(c.machine, member, c.record.EtcdPeerURL, members))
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
