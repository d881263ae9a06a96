package join

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// An API server exits if etcd does not answer within 20 s. A learner gets this much data in a fraction of that.
const smallDatabase = 64 << 20

// etcdSteps are driven from the workstation rather than by `kubeadm join`, so nothing on the node can
// add or promote a member behind an undo's back.
func (c *candidate) etcdSteps() []operation.Step {
	if !c.config.StackedEtcd() {
		return nil
	}
	start := operation.Step{
		Node: c.name, Description: "start etcd as a learner", Barrier: true,
		Done: func(context.Context) (bool, error) { return c.alreadyVotes(), nil },
		Do:   c.startLearner, Undo: c.removeMember,
	}
	if c.startsAPIServerEarly() {
		start.Description += ", and the API server beside it"
		// The member must go even if the API server will not stop.
		start.Undo = func(ctx context.Context) error { return errors.Join(c.stopEarlyAPIServer(ctx), c.removeMember(ctx)) }
	}
	return []operation.Step{start,
		{Node: c.name, Description: "promote the learner to a voting etcd member, once it has caught up", Do: c.promoteLearner}}
}

// startsAPIServerEarly lets the API server load while the learner catches up. A learner refuses its reads,
// so it does not become ready on one. Given other members too, it could, and would send the learner requests.
func (c *candidate) startsAPIServerEarly() bool {
	servers, _ := c.manifests.Flags(kubeadm.APIServer).Get("etcd-servers")
	return c.config.StackedEtcd() && !c.resumed && !strings.Contains(servers, ",") &&
		!slices.ContainsFunc(c.etcdStatus.Members, func(member etcd.Member) bool { return member.DBSize > smallDatabase })
}

// stopEarlyAPIServer leaves half of the undo's time for removing the member.
func (c *candidate) stopEarlyAPIServer(ctx context.Context) error {
	if deadline, set := ctx.Deadline(); set {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	return c.stopComponents(ctx)
}

func (c *candidate) promoteLearner(ctx context.Context) error {
	return c.staticPod(kubeadm.Etcd).Supervise(ctx, func(ctx context.Context) error {
		if err := c.etcd.AwaitCaughtUp(ctx, c.etcdPeerURL()); err != nil {
			return err
		}
		return c.etcd.Promote(ctx, c.etcdPeerURL())
	})
}

func (c *candidate) etcdPeerURL() string {
	return cmp.Or(c.record.EtcdPeerURL, c.manifests.EtcdPeerURL())
}

// etcdDirs are the directories on the node in which its member keeps data.
func (c *candidate) etcdDirs() []string {
	var dirs []string
	for _, name := range []string{"data-dir", "wal-dir"} {
		if inside, set := c.manifests.Flags(kubeadm.Etcd).Get(name); set {
			if dir, mounted := controlplane.HostPath(c.manifests[kubeadm.Etcd], inside); mounted {
				dirs = append(dirs, dir)
			}
		}
	}
	return dirs
}

func (c *candidate) startLearner(ctx context.Context) error {
	if err := c.guardMember(ctx); err != nil {
		return err
	}
	peerURL := c.etcdPeerURL()
	status, err := c.etcd.AddLearner(ctx, peerURL)
	if err != nil {
		return err
	}
	pod := c.manifests[kubeadm.Etcd].DeepCopy()
	name, _ := c.manifests.Flags(kubeadm.Etcd).Get("name")
	controlplane.SetFlag(pod, kubeadm.Etcd, "initial-cluster", initialCluster(status.Members, name, peerURL))
	controlplane.SetFlag(pod, kubeadm.Etcd, "initial-cluster-state", "existing")
	file, err := controlplane.ManifestFile(kubeadm.ManifestPath(kubeadm.Etcd), pod)
	if err != nil {
		return err
	}
	var files []host.File
	for _, dir := range c.etcdDirs() {
		files = append(files, host.File{Path: dir, Kind: host.Directory, Mode: 0o700})
	}
	if files = append(files, file); c.startsAPIServerEarly() {
		if file, err = c.manifestFile(kubeadm.APIServer); err != nil {
			return err
		}
		files = append(files, file)
	}
	return c.host.Write(ctx, files...)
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
	for _, dir := range c.etcdDirs() {
		paths = append(paths, dir+"/member", dir)
	}
	// The group has no context of its own, since an armed guard's heartbeat must outlast it.
	var group errgroup.Group
	group.Go(func() error { return c.holdPreparation(ctx) })
	group.Go(func() error { return c.guards.etcd.Protect(ctx, paths...) })
	if c.startsAPIServerEarly() {
		group.Go(func() error { return c.armStartGuard(ctx) })
	}
	return group.Wait()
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

// removeMember keeps the one safe order: out of the membership, then stopped, and the data last.
func (c *candidate) removeMember(ctx context.Context) error {
	if err := c.etcd.Remove(ctx, c.etcdPeerURL()); err != nil {
		return err
	}
	manifest, pod := kubeadm.ManifestPath(kubeadm.Etcd), c.staticPod(kubeadm.Etcd)
	files, err := c.host.List(ctx, 0, manifest)
	if err != nil {
		return err
	}
	if files.Has(manifest) {
		pod.AwaitNoticed(ctx)
		if _, err := c.host.Command(ctx, "rm", "-f", "--", manifest); err != nil {
			return err
		}
	}
	if err := pod.AwaitGone(ctx); err != nil {
		return err
	}
	return c.guards.etcd.Restore(ctx)
}
