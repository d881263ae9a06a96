package upgrade

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// etcdFloors gives, by etcd minor, the tag that every member needs before any goes on to the next minor.
var etcdFloors = map[uint]string{5: "3.5.32-0", 6: "3.6.11-0"}

// etcdLeastFloors are earlier tags that are safe to go on from, and so may be chosen: 3.5.26 has the fix for removed
// members that come back, and later patches add only tools for v2 data, which is searched for anyway.
var etcdLeastFloors = map[uint]string{5: "3.5.26-0"}

func (j *job) inspectEtcd(ctx context.Context) error {
	var peers controlplane.Peers
	for _, n := range j.controlPlaneNodes() {
		peers = append(peers, n.Node)
	}
	return j.Note(j.ControlPlane.ConnectForRestart(ctx, j.State.Config, peers))
}

// etcdVersion trusts the member's own word over its image's tag.
func (n *node) etcdVersion() string {
	if member, found := n.job.ControlPlane.EtcdStatus.ByPeerURL(n.Manifests.EtcdPeerURL()); found && member.Version != "" {
		return member.Version
	}
	return n.result.Etcd
}

// insertEtcdHops puts a hop for etcd alone before each that takes etcd to its next minor from too early a patch.
func (j *job) insertEtcdHops() {
	if !j.State.Config.StackedEtcd() || !j.options.Config.optionsFor(true).upgradesEtcd() || len(j.runners(j.lastHop())) == 0 {
		return
	}
	oldest := ""
	for _, n := range j.controlPlaneNodes() {
		if oldest == "" || older(n.etcdVersion(), oldest) {
			oldest = n.etcdVersion()
		}
	}
	var hops []*hop
	for _, h := range j.hops {
		next := tagOf(h.images.Etcd)
		tag, findings := etcdPatchStep(oldest, next, j.options.EtcdPatchTags)
		if waivable := check.EtcdVersion.Block("", fmt.Sprintf("etcd goes from %s to %s without the patch step that its makers require", oldest, next),
			"leave this check on, and cpjoin takes that step"); tag != "" && !j.Blocks(waivable) {
			tag, findings = "", waivable
		}
		j.Report(findings)
		if tag != "" {
			hops = append(hops, &hop{version: h.version, etcdTag: tag})
			for _, n := range where(j.controlPlaneNodes(), func(n *node) bool {
				return !n.chosen && older(n.etcdVersion(), etcdFloors[minorOf(tag)]) && older(n.etcdVersion(), tag)
			}) {
				j.Report(check.EtcdVersion.Block(n.Name, fmt.Sprintf("its etcd %s must reach %s before any member goes on to %s, but the node is left out", n.etcdVersion(), tag, next),
					"include every control-plane node"))
			}
		}
		hops = append(hops, h)
		if older(oldest, next) {
			oldest = next
		}
	}
	j.hops = hops
}

// etcdPatchStep returns the tag that members must run on their way from one version to the next, if any.
func etcdPatchStep(from, to string, chosenTags []string) (string, check.Findings) {
	minor := minorOf(from)
	floor := etcdFloors[minor]
	switch {
	case minor > 0 && minorOf(to) > minor+1:
		return "", check.VersionSkew.Block("", fmt.Sprintf("etcd would go from %s to %s, but it moves one minor at a time", from, to),
			"first apply the current Kubernetes version with etcd.local.imageTag set to the minor between")
	case minorOf(to) <= minor || floor == "" || !older(from, floor):
		return "", nil
	}
	tag := floor
	if index := slices.IndexFunc(chosenTags, func(tag string) bool { return minorOf(tag) == minor }); index >= 0 {
		tag = chosenTags[index]
	}
	if older(tag, cmp.Or(etcdLeastFloors[minor], floor)) {
		return "", check.EtcdVersion.Block("", fmt.Sprintf("--etcd-patch-tag %s is too old to go on to etcd %s from", tag, to), "name "+floor+" or later")
	}
	if !older(from, tag) {
		return "", nil
	}
	return tag, check.EtcdVersion.Warn("", fmt.Sprintf("etcd %s is too old to go on to %s, so every member first goes to %s", from, to, tag),
		"nothing, if the nodes can pull that tag; --etcd-patch-tag names another")
}

// orderControlPlane puts etcd's leader last in each hop, so that leadership moves once, and finds the move
// after which etcd cannot go back.
func (j *job) orderControlPlane() {
	peerURLs, leader := []string{}, ""
	for _, member := range j.ControlPlane.EtcdStatus.Voters() {
		peerURLs = append(peerURLs, member.PeerURLs[0])
		if member.Leader {
			leader = member.PeerURLs[0]
		}
	}
	minors := map[*node]uint{}
	for _, n := range j.controlPlaneNodes() {
		minors[n] = minorOf(n.etcdVersion())
	}
	for _, h := range j.hops {
		if index := slices.IndexFunc(h.moves, func(m *move) bool { return m.stops(kubeadm.Etcd) && m.Manifests.EtcdPeerURL() == leader }); index >= 0 {
			last := h.moves[index]
			h.moves = append(slices.Delete(h.moves, index, index+1), last)
			// It hands over to the first of the others.
			leader = peerURLs[max(0, slices.IndexFunc(peerURLs, func(url string) bool { return url != leader }))]
		}
		for _, m := range where(h.moves, func(m *move) bool { return m.stops(kubeadm.Etcd) }) {
			previous, next := minors[m.node], minorOf(tagOf(imageOf(m.next[kubeadm.Etcd])))
			minors[m.node] = max(previous, next)
			m.commitsEtcd = next > previous && !slices.ContainsFunc(j.controlPlaneNodes(), func(n *node) bool { return minors[n] < next })
		}
	}
}
