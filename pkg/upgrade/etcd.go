package upgrade

import (
	"context"
	"fmt"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func (j *job) inspectEtcd(ctx context.Context) error {
	var peers controlplane.Peers
	for _, n := range j.controlPlaneNodes() {
		peers = append(peers, n.Node)
	}
	return j.Note(j.ControlPlane.ConnectForRestart(ctx, j.State.Config, peers))
}

// etcdVersion trusts the member's own word over its image's tag.
func (n *node) etcdVersion() string {
	if member, found := n.job.ControlPlane.EtcdStatus.ByPeerURL(n.Manifests.EtcdPeerURL()); found &&
		member.Version != "" {
		return member.Version
	}
	return n.result.Etcd
}

// insertEtcdSteps puts a version step for etcd alone before each that takes etcd to its next minor from too early a patch.
func (j *job) insertEtcdSteps() {
	if !j.State.Config.StackedEtcd() || !j.options.Config.optionsFor(true).upgradesEtcd() ||
		len(j.runners(j.lastStep())) == 0 {
		return
	}
	oldest := ""
	for _, n := range j.controlPlaneNodes() {
		if oldest == "" || kubeadm.Older(n.etcdVersion(), oldest) {
			oldest = n.etcdVersion()
		}
	}
	var versionSteps []*versionStep
	for _, v := range j.versionSteps {
		next := kubeadm.TagOf(v.images.Etcd)
		tag, findings := etcdPatchStep(oldest, next, j.options.EtcdPatchTags)
		if waivable := check.EtcdVersion.Block("",
			fmt.Sprintf("etcd goes from %s to %s without the patch step that its makers require", oldest, next),
			"leave this check on, and cpjoin takes that step"); tag != "" && !j.Blocks(waivable) {
			tag, findings = "", waivable
		}
		j.Report(findings)
		if tag != "" {
			versionSteps = append(versionSteps, &versionStep{version: v.version, etcdTag: tag})
			for _, n := range where(j.controlPlaneNodes(), func(n *node) bool {
				return !n.chosen && kubeadm.Older(n.etcdVersion(), kubeadm.EtcdFloors[kubeadm.MinorOf(tag)].Tag) &&
					kubeadm.Older(n.etcdVersion(), tag)
			}) {
				j.Report(check.EtcdVersion.Block(n.Name,
					fmt.Sprintf("its etcd %s must reach %s before any member goes on to %s, but the node is left out",
						n.etcdVersion(), tag, next),
					"include every control-plane node"))
			}
		}
		versionSteps = append(versionSteps, v)
		if kubeadm.Older(oldest, next) {
			oldest = next
		}
	}
	j.versionSteps = versionSteps
}

// etcdPatchStep returns the tag that members must run on their way from one version to the next, if any.
func etcdPatchStep(from, to string, chosenTags []string) (string, check.Findings) {
	minor := kubeadm.MinorOf(from)
	floor := kubeadm.EtcdFloors[minor].Tag
	switch {
	case minor > 0 && kubeadm.MinorOf(to) > minor+1:
		return "", check.VersionSkew.Block("",
			fmt.Sprintf("etcd would go from %s to %s, but it moves one minor at a time", from, to),
			"first apply the current Kubernetes version with etcd.local.imageTag set to the minor between")
	case kubeadm.MinorOf(to) <= minor || floor == "" || !kubeadm.Older(from, floor):
		return "", nil
	}
	tag := floor
	if index := slices.IndexFunc(chosenTags,
		func(tag string) bool { return kubeadm.MinorOf(tag) == minor }); index >= 0 {
		tag = chosenTags[index]
	}
	if kubeadm.Older(tag, kubeadm.EtcdFloors[minor].Least) {
		return "", check.EtcdVersion.Block("",
			fmt.Sprintf("--etcd-patch-tag %s is too old to go on to etcd %s from", tag, to), "name "+floor+" or later")
	}
	if !kubeadm.Older(from, tag) {
		return "", nil
	}
	return tag, check.EtcdVersion.Warn("",
		fmt.Sprintf("etcd %s is too old to go on to %s, so every member first goes to %s", from, to, tag),
		"nothing, if the nodes can pull that tag; --etcd-patch-tag names another")
}

// orderControlPlane puts etcd's leader last in each version step, so that leadership moves once, and finds the node upgrade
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
		minors[n] = kubeadm.MinorOf(n.etcdVersion())
	}
	for _, v := range j.versionSteps {
		if index := slices.IndexFunc(v.upgrades,
			func(u *nodeUpgrade) bool { return u.stops(kubeadm.Etcd) && u.Manifests.EtcdPeerURL() == leader }); index >= 0 {
			last := v.upgrades[index]
			v.upgrades = append(slices.Delete(v.upgrades, index, index+1), last)
			// It hands over to the first of the others.
			leader = peerURLs[max(0, slices.IndexFunc(peerURLs, func(url string) bool { return url != leader }))]
		}
		for _, u := range where(v.upgrades, func(u *nodeUpgrade) bool { return u.stops(kubeadm.Etcd) }) {
			previous, next := minors[u.node], kubeadm.MinorOf(kubeadm.TagOf(imageOf(u.next[kubeadm.Etcd])))
			minors[u.node] = max(previous, next)
			u.commitsEtcd = next > previous &&
				!slices.ContainsFunc(j.controlPlaneNodes(), func(n *node) bool { return minors[n] < next })
		}
	}
}
