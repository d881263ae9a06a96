package join

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// etcdSteps returns the steps that add the node's member as a learner, and promote it. They are driven from the
// workstation rather than by `kubeadm join`, so nothing on the node can add or promote a member behind an undo's back.
func (c *candidate) etcdSteps() (learn, promote operation.Step) {
	learn = operation.Step{
		Node: c.Name, Description: "start etcd as a learner, and let it catch up" + c.allowance, Barrier: true,
		Done: func(context.Context) (bool, error) { return c.alreadyVotes(), nil },
		Do:   c.startLearner, Undo: c.removeMember,
	}
	promote = operation.Step{
		Node: c.Name, Description: "promote the learner to a voting etcd member",
		Do: func(ctx context.Context) error {
			return c.staticPod(kubeadm.Etcd).Supervise(ctx, func(ctx context.Context) error {
				return c.job.ControlPlane.Etcd.Promote(ctx, c.etcdPeerURL())
			})
		},
	}
	return learn, promote
}

func (c *candidate) etcdPeerURL() string {
	return cmp.Or(c.record.EtcdPeerURL, c.planned.EtcdPeerURL())
}

// guardMember readies the guards. Once it returns, no timer can touch what the member needs.
func (c *candidate) guardMember(ctx context.Context) error {
	// An interrupted run's learner may be in any state, and nothing depends on it yet.
	if c.found[etcdGuard] != "" {
		if err := c.holdPreparation(ctx); err != nil {
			return err
		}
		if err := c.removeMember(ctx); err != nil {
			return err
		}
	}
	// A directory that exists, perhaps as a mount point, stays; then only what etcd makes in it is ours.
	paths := []string{kubeadm.ManifestPath(kubeadm.Etcd)}
	for _, dir := range c.planned.EtcdDirs() {
		paths = append(paths, dir+"/member", dir)
	}
	return await.All(ctx, c.holdPreparation,
		func(ctx context.Context) error { return c.guards.etcd.Protect(ctx, paths...) })
}

func (c *candidate) startLearner(ctx context.Context) error {
	if err := c.guardMember(ctx); err != nil {
		return err
	}
	peerURL := c.etcdPeerURL()
	status, err := c.job.ControlPlane.Etcd.AddLearner(ctx, peerURL)
	if err != nil {
		return err
	}
	pod := c.planned[kubeadm.Etcd].DeepCopy()
	name, _ := c.planned.Flags(kubeadm.Etcd).Get("name")
	staticpod.SetFlag(pod, kubeadm.Etcd, "initial-cluster", initialCluster(status.Members, name, peerURL))
	staticpod.SetFlag(pod, kubeadm.Etcd, "initial-cluster-state", "existing")
	file, err := staticpod.ManifestFile(kubeadm.ManifestPath(kubeadm.Etcd), pod)
	if err != nil {
		return err
	}
	var dirs []host.File
	for _, dir := range c.planned.EtcdDirs() {
		dirs = append(dirs, host.File{Path: dir, Kind: host.Directory, Mode: 0o700})
	}
	if err := c.Host.Write(ctx, append(dirs, file)...); err != nil {
		return err
	}
	return c.staticPod(kubeadm.Etcd).Supervise(ctx, func(ctx context.Context) error {
		return c.job.ControlPlane.Etcd.AwaitCaughtUp(ctx, peerURL)
	})
}

func initialCluster(members []etcd.Member, ownName, ownPeerURL string) string {
	var entries []string
	for _, member := range members {
		if slices.Contains(member.PeerURLs, ownPeerURL) {
			member.Name = ownName
		}
		for _, url := range member.PeerURLs {
			entries = append(entries, member.Name+"="+url)
		}
	}
	return strings.Join(entries, ",")
}

// removeMember undoes the node's etcd member, in the one safe order: out of the membership, then stopped, and the data
// last.
func (c *candidate) removeMember(ctx context.Context) error {
	if err := c.job.ControlPlane.Etcd.Remove(ctx, c.etcdPeerURL()); err != nil {
		return err
	}
	manifest, pod := kubeadm.ManifestPath(kubeadm.Etcd), c.staticPod(kubeadm.Etcd)
	files, err := c.Host.List(ctx, 0, manifest)
	if err != nil {
		return err
	}
	if files.Has(manifest) {
		pod.AwaitNoticed(ctx)
		if _, err := c.Host.Command(ctx, "rm", "-f", "--", manifest); err != nil {
			return err
		}
	}
	if err := pod.AwaitGone(ctx); err != nil {
		return err
	}
	return c.guards.etcd.Restore(ctx)
}
