package upgrade

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/drain"
	"github.com/cpjoin/cpjoin/pkg/encryption"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
	"github.com/cpjoin/cpjoin/pkg/trial"
)

// examine finds what the planned node upgrades would run into.
func (j *job) examine(ctx context.Context) error {
	j.checkOutage()
	for _, n := range filter.Where(j.followers(), (*node).hasUpgrades) {
		n.judgeUpgrades()
		j.Report(n.restart)
	}
	return j.Session.Show(ctx, "try the new binaries, and look for obstacles", func(ctx context.Context) error {
		group, trying := errgroup.WithContext(ctx)
		group.Go(func() error {
			return j.visitEach(trying, filter.Where(j.triedNodes(), (*node).hasUpgrades), (*node).examineNode)
		})
		group.Go(func() error { return j.checkDrains(trying) })
		for _, v := range j.versionSteps {
			group.Go(func() error { return j.tryComponents(trying, v) })
			group.Go(func() error { return j.tryEtcd(trying, v) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
		// Last, since a kubelet pulls one image at a time, and this trial's time would run out behind the others.
		return j.checkCorefile(ctx)
	})
}

func (n *node) forTrial() trial.Node {
	return trial.Node{Hosts: n.job.Session.Hosts, Node: n.Object, Host: n.Host, Client: n.job.Session.Client}
}

func (n *node) hasUpgrades() bool { return len(n.upgrades) > 0 }

func (n *node) versionMoves() []*nodeUpgrade {
	return filter.Where(n.upgrades, func(u *nodeUpgrade) bool { return u.to.etcdTag == "" })
}

// judgeUpgrades makes the checks that ask nothing more of the node.
func (n *node) judgeUpgrades() {
	last := n.upgrades[len(n.upgrades)-1]
	if n.RunsAPIServer() {
		n.job.Report(check.CertificateExpiry(n.Name, n.Files, n.job.State.Config, last.renews, time.Now()))
	}
	if n.foreign != nil {
		rewritten := !bytes.Equal(n.Files[kubeadm.KubeletConfig].Data, last.after[kubeadm.KubeletConfig].Data)
		n.job.Report(checkUnusedConfig(n.Name, n.foreign.Path, n.job.options.Patches, rewritten))
	}
	for _, u := range n.versionMoves() {
		if !n.job.options.KeepVersions {
			n.job.Report(u.checkSocketSource())
		}
		if !u.restartsKubelet {
			continue
		}
		used := u.after[kubeadm.KubeletConfig].Data
		if n.foreign != nil {
			used = n.foreign.Data
		}
		n.job.Report(check.UnsupportedCgroups(n.Name, n.capacity, u.toKubelet(), used),
			check.OutdatedRuntime(n.Object, u.toKubelet()))
	}
}

func (n *node) examineNode(ctx context.Context) error {
	if err := n.findForeignConfig(ctx); err != nil {
		return err
	}
	n.judgeUpgrades()
	for i, u := range n.versionMoves() {
		if !u.restartsKubelet {
			continue
		}
		version, config := u.to.version, u.after[kubeadm.KubeletConfig].Data
		if err := n.job.Note(trial.Kubelet(ctx, n.forTrial(), n.binary("kubelet", version),
			u.after[kubeadm.KubeletFlags].Data, config)); err != nil {
			return err
		}
		// A later version step's kubeadm would refuse the cluster as it is now.
		if options := n.kubeadmOptions(); i == 0 && u.newBinaries && !options.skips("preflight") {
			if err := n.job.Note(trial.Preflight(ctx, n.forTrial(), n.binary("kubeadm", version),
				options.IgnorePreflightErrors)); err != nil {
				return err
			}
		}
	}
	if !n.RunsAPIServer() || kubeadm.MinorOf(n.apiVersion()) == kubeadm.MinorOf(n.job.target) {
		return nil
	}
	last := n.upgrades[len(n.upgrades)-1]
	called, err := cluster.ReadDeprecatedAPIs(ctx, n.Host, n.binary("kubectl", last.to.version), n.identity.Endpoint)
	return n.job.Note(check.RemovedAPIs(n.Name, called, n.job.target), err)
}

// checkSocketSource reports a node on which kubeadm would fail after the window, for want of its CRI socket.
func (u *nodeUpgrade) checkSocketSource() check.Findings {

	readsFile := u.to.release.GateEnabled(kubeadm.GateNodeLocalCRISocket, u.to.config.FeatureGates) ||
		kubeadm.WorkersNeedCRISocket.In(u.to.release.Minor)
	if u.Object.Annotations[kubeadm.CRISocketAnnotation] != "" ||
		readsFile && u.after.Has(kubeadm.KubeletInstanceConfig) ||
		u.to.release.NeverReadsCRISocketAnnotation() ||
		!u.RunsAPIServer() && !kubeadm.WorkersNeedCRISocket.In(u.to.release.Minor) {
		return nil
	}
	return check.ConfigOutdated.Block(u.Name, "kubeadm "+u.to.version+" would not find the node's CRI socket",
		fmt.Sprintf("run `kubectl cpjoin migrate-config` first, or `kubectl annotate node %s %s=%s`",
			u.Name, kubeadm.CRISocketAnnotation, u.identity.CRISocket))
}

// checkManifests refuses changes after which a component would start, and look healthy, without the cluster's data.
func checkManifests(node string, current, next staticpod.Manifests) check.Findings {
	const cure = "keep it as it is, in the ClusterConfiguration or with --keep-edits"
	var findings check.Findings
	dataDir := func(manifests staticpod.Manifests) string {
		dir, _ := manifests.Flags(kubeadm.Etcd).Get("data-dir")
		onNode, _ := staticpod.HostPath(manifests[kubeadm.Etcd], dir)
		return onNode
	}
	if current[kubeadm.Etcd] != nil && dataDir(current) != dataDir(next) {
		findings = check.EtcdDataDir.Block(node,
			fmt.Sprintf("etcd's data directory would change from %q to %q, where it would start a new, empty cluster",
				dataDir(current), dataDir(next)), cure)
	}
	if current.EtcdPeerURL() != next.EtcdPeerURL() {
		findings = append(findings, check.EtcdIdentity.Block(node,
			fmt.Sprintf("etcd's peer URL would change from %s to %s", current.EtcdPeerURL(), next.EtcdPeerURL()),
			cure)...)
	}
	value := func(manifests staticpod.Manifests, name string) string {
		value, _ := manifests.Flags(kubeadm.APIServer).Get(name)
		return value
	}
	if value(current, encryption.Flag) != "" && value(next, encryption.Flag) == "" {
		findings = append(findings, check.EncryptionDropped.Block(node,
			"the API server would lose --"+encryption.Flag+", so all that is encrypted would be rewritten in the clear",
			"if that is not meant, "+cure)...)
	}
	before, after := value(current, "service-cluster-ip-range"), value(next, "service-cluster-ip-range")
	if !holdsSubnets(after, before) {
		findings = append(findings, check.ConfigChange.Block(node,
			fmt.Sprintf("the service subnet would change from %s to %s, which cannot be done in place", before, after),
			cure)...)
	}
	if value(current, "etcd-prefix") != value(next, "etcd-prefix") {
		findings = append(findings, check.ConfigChange.Block(node,
			"the API server's --etcd-prefix would change, so it would see an empty cluster", cure)...)
	}
	return findings
}

// tryComponents asks a version step's components whether they accept their flags.
// It needs one node for all, since the images are the same.
func (j *job) tryComponents(ctx context.Context, v *versionStep) error {
	upgrades := filter.Where(v.upgrades, func(u *nodeUpgrade) bool { return len(u.stop) > 0 })
	if v.etcdTag != "" || len(upgrades) == 0 {
		return nil
	}
	manifests := map[string]staticpod.Manifests{}
	for _, u := range upgrades {
		manifests[u.Name] = u.next
	}
	return j.Note(trial.Components(ctx, upgrades[0].forTrial(), manifests))
}

func (j *job) tryEtcd(ctx context.Context, v *versionStep) error {
	for _, u := range etcdTrials(v.upgrades) {
		if err := j.Note(trial.Etcd(ctx, u.forTrial(), u.next[kubeadm.Etcd])); err != nil {
			return err
		}
	}
	return nil
}

// etcdTrials picks one node upgrade for each new way of running etcd.
// It prefers the last, which may be one that cannot be rolled back.
func etcdTrials(upgrades []*nodeUpgrade) (picked []*nodeUpgrade) {
	seen := map[string]bool{}
	for _, u := range slices.Backward(upgrades) {
		if u.next[kubeadm.Etcd] == nil ||
			!u.commitsEtcd && etcdSettings(u.current, true) == etcdSettings(u.next, true) {
			continue
		}
		if shared := etcdSettings(u.next, false); !seen[shared] || u.commitsEtcd {
			seen[shared], picked = true, append(picked, u)
		}
	}
	return picked
}

// etcdSettings spells etcd's image, variables and flags, with or without those that name its node.
func etcdSettings(manifests staticpod.Manifests, ofNode bool) string {
	container := kubeadm.ComponentContainer(manifests[kubeadm.Etcd], kubeadm.Etcd)
	words := []string{container.Image}
	for _, variable := range container.Env {
		words = append(words, variable.Name+"="+variable.Value)
	}
	for _, flag := range kubeadm.ContainerFlags(container) {
		if ofNode || !kubeadm.IsNodeFlag(kubeadm.Etcd, flag.Name) {
			words = append(words, flag.Words...)
		}
	}
	return fmt.Sprintf("%q", words)
}

func (j *job) checkDrains(ctx context.Context) error {
	var names []string
	for _, n := range j.nodes {
		if slices.ContainsFunc(n.upgrades, func(u *nodeUpgrade) bool { return u.drains }) {
			names = append(names, n.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return j.Note(drain.Obstacles(ctx, j.Session.Client, names, j.options.Drain))
}

func (j *job) anyUpgrade(matches func(*nodeUpgrade) bool) bool {
	return slices.ContainsFunc(j.versionSteps, func(v *versionStep) bool {
		return slices.ContainsFunc(v.upgrades, matches)
	})
}

func (j *job) checkOutage() {
	if j.anyUpgrade(func(u *nodeUpgrade) bool { return u.stops(kubeadm.Etcd) }) {
		j.Report(check.WindowLosesQuorum(len(j.ControlPlane.EtcdStatus.Voters())))
	}
	// A window's own checks report its outage.
	if j.anyUpgrade((*nodeUpgrade).byKubeadm) {
		j.Report(check.WindowOutage(cmp.Or(j.ControlPlane.OutageWithoutForwarding(),
			"kubeadm stops each API server with no notice to the load balancer")))
	}
}
