package remove

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/rehearse"
)

// inspectEtcd finds the node's member, and checks that etcd can spare it.
// It reaches every member from the peers, so that nothing done to the node cuts the way to etcd.
func (j *job) inspectEtcd(ctx context.Context) error {
	findings, err := j.ControlPlane.Connect(ctx, j.State.Config, j.peers)
	if err != nil || len(findings) > 0 || j.ControlPlane.Etcd == nil {
		return j.Note(findings, err)
	}
	status := j.ControlPlane.EtcdStatus
	var theirs []string
	for _, node := range slices.Concat(j.otherNodes(), j.peers.AsRun()) {
		theirs = append(theirs, node.EtcdPeerURLs()...)
	}
	member, found := status.Find(j.options.Name, append(j.asRun().EtcdPeerURLs(), j.record.EtcdPeerURL))
	if !found {
		return nil
	}
	j.member = &member
	if slices.ContainsFunc(j.member.PeerURLs, func(url string) bool { return slices.Contains(theirs, url) }) {
		j.Report(check.EtcdIdentity.Block(j.options.Name,
			fmt.Sprintf("etcd member %s, at %s, runs on another control-plane node", j.member, j.member.PeerURLs[0]),
			"to remove that member, name its Node; if this Node is only a stale twin of that one, "+
				"delete it with `kubectl delete node`"))
	}
	j.Report(checkQuorum(status, *j.member, j.options.Name))
	j.checkOneTimeFlags()
	return nil
}

// checkOneTimeFlags reports etcd flags that were meant for one start.
// It only warns of the other members, since a removal restarts none. The node's own exits once it is out, and its
// kubelet may start it again: with --force-new-cluster it would then take writes, as a cluster of its own.
func (j *job) checkOneTimeFlags() {
	for _, peer := range j.peers {
		j.Report(rehearse.OneTimeFlags(peer.Name, peer.Manifests).AsWarnings())
		servers, _ := peer.Manifests.Flags(kubeadm.APIServer).Get("etcd-servers")
		if j.target != nil &&
			slices.ContainsFunc(strings.Split(servers, ","), func(url string) bool {
				return slices.Contains(j.member.ClientURLs, url)
			}) {
			j.Report(rehearse.OneTimeFlags(j.options.Name, j.target.Manifests))
		}
	}
}

func checkQuorum(status etcd.Status, member etcd.Member, name string) check.Findings {
	var findings check.Findings
	for _, alarm := range status.Alarms {
		findings = append(findings, check.Alarm(alarm)...)
	}
	left := slices.DeleteFunc(status.Voters(), func(m etcd.Member) bool { return m.ID == member.ID })
	if err := status.SafeToRemove(member.ID); err != nil {
		return append(findings, check.EtcdQuorum.Block(name, "without it, "+err.Error(),
			"bring the unhealthy members back, or remove those first")...)
	}
	for _, other := range left {
		if other.Problem != "" {
			findings = append(findings,
				check.EtcdHealth.Warn("", fmt.Sprintf("etcd member %s is not healthy: %s", other, other.Problem),
					"bring it back, or remove it next")...)
		}
	}
	return append(findings, check.EvenMemberCount(len(left))...)
}
