package join

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func (j *job) inspectEtcd(ctx context.Context) error {
	var peers controlplane.Peers
	for _, p := range j.reachedPeers() {
		peers = append(peers, p.Node)
	}
	findings, err := j.ControlPlane.Connect(ctx, j.State.Config, peers)
	if err != nil || len(findings) > 0 || j.ControlPlane.Etcd == nil {
		return j.Note(findings, err)
	}
	var ours []string
	voters := len(j.ControlPlane.EtcdStatus.Voters())
	for _, c := range j.candidates {
		if c.resumed {
			ours = append(ours, c.record.EtcdPeerURL)
		}
		if !c.alreadyVotes() {
			voters++
		}
	}
	j.Report(check.EtcdProblems(j.ControlPlane.EtcdStatus, j.State.ControlPlane(), ours), check.EvenMemberCount(voters))
	return nil
}

// alreadyVotes reports whether an interrupted run got as far as promoting the node's member.
func (c *candidate) alreadyVotes() bool {
	member, found := c.job.ControlPlane.EtcdStatus.ByPeerURL(c.record.EtcdPeerURL)
	return c.resumed && found && !member.Learner
}

// checkEtcdIdentities makes sure that each new member is new, whatever the patches say. A member is known
// by its peer URL, so an undo would otherwise remove the one that has that URL already.
func (j *job) checkEtcdIdentities() {
	members := slices.Clone(j.ControlPlane.EtcdStatus.Members)
	for _, c := range j.candidates {
		if c.planned[kubeadm.Etcd] == nil {
			continue
		}
		flags := c.planned.Flags(kubeadm.Etcd)
		name, _ := flags.Get("name")
		urls, _ := flags.Get("initial-advertise-peer-urls")
		member := etcd.Member{Name: name, PeerURLs: strings.Split(urls, ",")}
		if c.resumed {
			members = slices.DeleteFunc(members, func(m etcd.Member) bool {
				return slices.Contains(m.PeerURLs, c.record.EtcdPeerURL)
			})
		}
		j.Report(check.MemberConflict(c.Machine, member, c.record.EtcdPeerURL, members))
		members = append(members, member)
	}
}

// allowForDatabase lengthens the new nodes' startup probes for a large database. A learner fails etcd's probe until it
// is promoted, and one that the kubelet kills starts again from nothing.
func (j *job) allowForDatabase() {
	var size int64
	for _, member := range j.ControlPlane.EtcdStatus.Members {
		size = max(size, member.DBSize)
	}
	needed := etcd.StartAllowance(size)
	for _, c := range j.candidates {
		if c.planned.AllowStartup(needed) {
			c.allowance = fmt.Sprintf("; for its %d MiB, the node's startup probes allow %s", size>>20, needed)
		}
	}
}
