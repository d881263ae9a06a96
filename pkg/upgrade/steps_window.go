package upgrade

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// The names of kubeadm's timeouts that bound a window.
const componentTimeout, kubeletTimeout = "controlPlaneComponentHealthCheck", "kubeletHealthCheck"

// rehearse works out each node upgrade's window, and shows that the node would come back from it. It comes last,
// since the trials name the cause of a rejected flag better.
func (j *job) rehearse(ctx context.Context) error {
	if j.Blocked() {
		return nil
	}
	for _, n := range j.nodes {
		var previous *change.Change
		for _, u := range filter.Where(n.upgrades, (*nodeUpgrade).disturbs) {
			u.change = u.designChange(previous)
			previous = u.change
		}
	}
	nodes := filter.Where(j.triedNodes(), (*node).hasUpgrades)
	if len(nodes) == 0 {
		return nil
	}
	return j.Session.Show(ctx, "rehearse the restarts", func(ctx context.Context) error {
		return j.visitEach(ctx, nodes, (*node).rehearseUpgrades)
	})
}

func (n *node) rehearseUpgrades(ctx context.Context) error {
	for _, u := range filter.Where(n.upgrades, (*nodeUpgrade).disturbs) {
		if err := n.job.Note(u.change.Check(ctx)); err != nil {
			return err
		}
		if err := u.checkBinding(ctx); err != nil {
			return err
		}
		u.leaveToKubeadm()
	}
	return nil
}

// designChange gives all that the node upgrade does to the node, whether its window or kubeadm does it.
func (u *nodeUpgrade) designChange(previous *change.Change) *change.Change {
	c := &change.Change{
		Target: u.job.Target(u.Node), Guard: guard.New(u.Host, verb), After: previous, OnState: u.follow,
		Staged: u.renewal.Sources(u.renewalDir()),
		Expect: u.expected(),
		Limit:  u.job.options.Config.timeout(kubeletTimeout),
	}
	// A renewed copy of a reissued certificate takes its place.
	for _, path := range filter.Where(u.changed(), func(path string) bool { return c.Staged[path] == "" }) {
		c.Write = append(c.Write, u.after[path])
	}
	if u.restartsKubelet {
		c.Kubelet = &change.Kubelet{Version: u.kubeletAt(u.toKubelet()), Drained: u.drains}
	}
	if u.newBinaries {
		for name, path := range u.installed.Binaries {
			c.Staged[path] = u.binary(name, u.to.version)
		}
	}
	if u.newBinaries && u.restartsKubelet {
		c.Kubelet.Binary = u.binary("kubelet", u.to.version)
	}
	if !u.RunsAPIServer() {
		return c
	}
	c.Limit = max(c.Limit, u.job.options.Config.timeout(componentTimeout))
	c.Pods = &change.Pods{
		Before: u.current, After: u.next, Restart: u.stop, Readers: u.readers(), Endpoint: u.identity.Endpoint,
		Kubectl: u.binary("kubectl", u.to.version), RaisesEtcd: u.commitsEtcd, ControlPlane: &u.job.ControlPlane,
	}
	c.Effect = func(ctx context.Context) error {
		if len(u.renewal.Renew) > 0 {
			if err := u.renewal.Verify(ctx, u.Host, u.next); err != nil {
				return err
			}
		}
		return u.awaitNames(ctx)
	}
	return c
}

// expected holds the files that must not have been edited since the plan was made.
func (u *nodeUpgrade) expected() map[string][]byte {
	files := map[string][]byte{}
	for _, path := range filter.Where(u.guarded, func(string) bool { return !u.byKubeadm() }) {
		files[path] = u.before[path].Data
	}
	for _, path := range u.renderedPaths() {
		// After an earlier version step, kubeadm has written the files again, in its own layout.
		if !u.byKubeadm() && (u == u.upgrades[0] || path != kubeadm.KubeletConfig && !u.job.options.ByKubeadm) {
			files[path] = u.before[path].Data
		}
	}
	return files
}

// leaveToKubeadm takes out of a checked change what kubeadm does before the window opens.
func (u *nodeUpgrade) leaveToKubeadm() {
	if !u.byKubeadm() {
		return
	}
	c := u.change
	c.Write = filter.Where(c.Write, func(file host.File) bool {
		return !strings.HasPrefix(file.Path, kubeadm.ManifestsDir)
	})
	c.Pods.Restart, c.Pods.RaisesEtcd = u.windowStops(), false
	if !u.windowRenews() {
		maps.DeleteFunc(c.Staged, func(_, source string) bool { return strings.HasPrefix(source, u.renewalDir()) })
		if u.to == u.job.lastStep() {
			c.Write = filter.Where(c.Write, func(file host.File) bool { return !slices.Contains(u.guarded, file.Path) })
			c.Write = append(c.Write, u.reissuedFiles()...)
		}
	}
}

// installSteps put the node upgrade's files in place. The last is the node's commit point.
func (u *nodeUpgrade) installSteps() []operation.Step {
	keep := "keep " + u.to.String()
	if u.job.options.KeepVersions {
		keep = "keep the new files"
	}
	if !u.hasWindow() {
		step := u.step(keep, u.installWithoutWindow)
		step.Commit = true
		return append(u.stepsWithoutRestart(), step)
	}
	open := "restart " + u.change.Restarted()
	if e := u.job.encryption; e != nil && u.to == u.job.lastStep() && u.stops(kubeadm.APIServer) {
		open += ", to " + string(e.passes[0])
	}
	steps := u.change.Steps(open, keep)
	steps[0].Effect.Irreversible = u.irreversible()
	return u.makingPrivate(u.change, steps)
}

// irreversible says what the node upgrade leaves that no later run can take back.
func (u *nodeUpgrade) irreversible() (facts []string) {
	// Once the control plane has been upgraded, only a worker's kubelet still tells where it comes from.
	from, to := u.job.result.From, u.to.version
	if kubeadm.MinorOf(from) == kubeadm.MinorOf(to) {
		from, to = u.fromKubelet, u.toKubelet()
	}
	if before, err := version.ParseGeneric(from); err == nil && u.to.etcdTag == "" &&
		!strings.HasPrefix(to, fmt.Sprintf("v%d.%d.", before.Major(), before.Minor())) {
		facts = append(facts, fmt.Sprintf("an upgraded node cannot go back to v%d.%d", before.Major(), before.Minor()))
	}
	if u.commitsEtcd {
		facts = append(facts, fmt.Sprintf("etcd cannot go back once %s runs %s", u.Name,
			kubeadm.TagOf(imageOf(u.next[kubeadm.Etcd]))))
	}
	return facts
}

// stepsWithoutRestart change, under a guard, what a running component uses as it is.
func (u *nodeUpgrade) stepsWithoutRestart() []operation.Step {
	if len(u.guarded)+len(u.exposed) == 0 {
		return nil
	}
	c := u.job.NewChange(u.Node, verb)
	c.Expect, c.Effect = u.expected(), u.awaitNames
	for _, path := range u.guarded {
		c.Write = append(c.Write, u.after[path])
	}
	return u.makingPrivate(c, c.Steps("change "+strings.Join(slices.Concat(u.guarded, u.exposed), ", ")+
		" under a guard, which restarts nothing", "delete the backups"))
}

// awaitPeers sees that the rest of the control plane can stand in for this node, while kubeadm restarts it.
func (u *nodeUpgrade) awaitPeers(ctx context.Context) error {
	if u.stops(kubeadm.Etcd) {
		if err := u.job.Target(u.Node).MakeReplaySafe(ctx, &u.job.ControlPlane, u.current, u.next); err != nil {
			return err
		}
	}
	return u.job.ControlPlane.AwaitPeersReady(ctx, u.Name, u.stop)
}

// follow keeps the node's status, and finishes a node upgrade that has been kept.
func (u *nodeUpgrade) follow(ctx context.Context, state change.State) error {
	switch state {
	case change.Untouched:
	case change.Unfinished:
		u.result.Status = statusUnfinished
	case change.RolledBack:
		u.result.Status = statusRolledBack
	case change.Kept:
		u.result.OutageSeconds += u.change.Outage().Seconds()
		return u.finish(ctx)
	}
	return nil
}

// finish completes a node's upgrade once its files are in place: it notes a --config that the cluster has yet to store,
// and installs the packages.
func (u *nodeUpgrade) finish(ctx context.Context) error {
	if u.runsAheadOfConfig() {
		entry := u.job.journal.Left[operation.WholeCluster]
		entry.NewConfig = true
		if err := u.job.record(ctx, operation.WholeCluster, entry); err != nil {
			return err
		}
	}
	// An installation that was cut short may have holds to put back.
	if _, resumed := u.job.journal.Left[u.Name]; u.to.etcdTag != "" || u.job.options.KeepVersions ||
		!resumed && !u.lacksPackages(u.to.version) {
		return nil
	}
	return u.job.downloader.InstallPackages(ctx, u.Host, u.installed, u.to.version, u.stagingDir(u.to.version))
}

// installWithoutWindow installs what nothing that runs depends on: patches, the checksums, kubeadm and kubectl.
func (u *nodeUpgrade) installWithoutWindow(ctx context.Context) error {
	const install = `cp -p -- "$1" "$2.cpjoin" && sync -d -- "$2.cpjoin" && mv -fT -- "$2.cpjoin" "$2"`
	u.result.Status = statusUnfinished
	for name, path := range u.installed.Binaries {
		if !u.newBinaries || name == "kubelet" {
			continue
		}
		if _, err := u.Host.Run(ctx,
			host.Script{
				Name: "install-program", Text: install, Args: []string{u.binary(name, u.to.version), path},
			}); err != nil {
			return err
		}
	}
	var files []host.File
	for _, path := range filter.Where(u.changed(), func(path string) bool {
		return !strings.HasPrefix(path, kubeadm.ManifestsDir) && !slices.Contains(u.guarded, path)
	}) {
		files = append(files, u.after[path])
	}
	if err := u.Host.Write(ctx, files...); err != nil {
		return err
	}
	return u.finish(ctx)
}
