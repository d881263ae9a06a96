package upgrade

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/drain"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/images"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/renewal"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
	"github.com/cpjoin/cpjoin/pkg/survey"
)

// nodeUpgrade is what one version step does to one node.
type nodeUpgrade struct {
	*node
	to *versionStep
	// before and after are the node's files, and current and next the manifests among them.
	before, after host.Files
	current, next staticpod.Manifests
	// fromKubelet is the version of the kubelet that runs before.
	fromKubelet string
	// stop lists the components to restart.
	stop []string

	// guarded lists the new files that must be written under a guard even if nothing restarts, and exposed the user's
	// files that others may read. fileReaders are the other static pods that read one of the user's files.
	guarded, exposed []string
	fileReaders      []*corev1.Pod

	newBinaries, renews, drains bool
	// changesKubelet means that the kubelet's binary or files change.
	// restartsKubelet means that it restarts, for that reason or with the API server.
	changesKubelet, restartsKubelet bool
	// commitsEtcd marks the last member to reach a new etcd minor. The old one then refuses the data.
	commitsEtcd bool

	// renewal is what the window does to the node's certificates.
	// If kubeadm renews them instead, it is what kubeadm will do.
	renewal renewal.Plan
	// renewsBeyondKubeadm means that the window renews although kubeadm restarts the components. Left to itself,
	// kubeadm would shorten a certificate's life, or pass over one that the node needs.
	renewsBeyondKubeadm bool
	// needsBinding means that the renewal takes the API server's rights on kubelets, unless kubeadm's binding is made.
	needsBinding bool

	// change is its window, if it has one.
	change *change.Change
	// turn is a worker's place in the queue, once its lane has begun.
	turn *drain.Turn
}

func (u *nodeUpgrade) stops(component string) bool { return slices.Contains(u.stop, component) }

// restart adds to the components that restart, which stay in the order of their start.
func (u *nodeUpgrade) restart(components ...string) {
	u.stop = filter.Where(u.to.config.Components(), func(component string) bool {
		return u.stops(component) || slices.Contains(components, component)
	})
}

func (u *nodeUpgrade) disturbs() bool { return u.restartsKubelet || len(u.stop) > 0 }

// hasWindow reports whether the node's upgrade needs a window.
// It needs none if nothing restarts, or if kubeadm does all the restarts.
func (u *nodeUpgrade) hasWindow() bool {
	return u.disturbs() && (!u.byKubeadm() || u.changesKubelet || u.windowRestartsAfterKubeadm())
}

func (u *nodeUpgrade) windowRenews() bool { return u.renewsBeyondKubeadm || u.renews && !u.byKubeadm() }

func (u *nodeUpgrade) windowRestartsAfterKubeadm() bool {
	return u.renewsBeyondKubeadm || len(u.readers()) > 0
}

// windowStops lists the components that the window, and not only kubeadm, restarts.
func (u *nodeUpgrade) windowStops() []string {
	if u.byKubeadm() && u.fromKubelet == u.to.version && !u.renewsBeyondKubeadm {
		return nil
	}
	return u.stop
}

// changed lists the files that the node upgrade writes.
func (u *nodeUpgrade) changed() []string {
	return filter.Where(slices.Sorted(maps.Keys(u.after)), func(path string) bool {
		return !u.before.Has(path) || !bytes.Equal(u.before[path].Data, u.after[path].Data)
	})
}

// design works out every node's files at every version step.
func (j *job) design(ctx context.Context) error {
	err := j.Session.Show(ctx, "render the new manifests and kubelet files", func(ctx context.Context) error {
		for _, v := range j.versionSteps {
			if err := j.listImages(ctx, v); err != nil {
				return j.unlessRejected(err)
			}
		}
		if !j.onlyLooks && (!j.options.KeepVersions || j.lastStep().config.Etcd.Local.ImageTag != "") {
			j.insertEtcdSteps()
		}
		err := j.visitEach(ctx, j.triedNodes(), func(n *node, ctx context.Context) error {
			return n.job.unlessRejected(n.renderAndDesign(ctx))
		})
		for _, n := range j.followers() {
			if err == nil && n.model.designed {
				n.patches, n.renderings, n.untouched = n.model.patches, n.model.renderings, n.model.untouched
				err = n.designUpgrades()
			}
		}
		if err != nil || !j.designed() {
			return err
		}
		j.checkPlacedFilesAreUsed()
		return j.designEncryption(ctx)
	})
	for _, n := range j.chosenNodes() {
		for _, u := range n.upgrades {
			u.to.upgrades = append(u.to.upgrades, u)
		}
	}
	j.orderWorkers()
	j.orderControlPlane()
	if err == nil && !j.designed() {
		return survey.ErrEnough
	}
	return err
}

func (j *job) designed() bool {
	return !slices.ContainsFunc(j.chosenNodes(), func(n *node) bool { return !n.designed })
}

// unlessRejected turns kubeadm's refusal into a finding.
func (j *job) unlessRejected(err error) error {
	var exit *host.ExitError
	if !errors.As(err, &exit) {
		return err
	}
	j.Report(check.Render.Block(exit.Node, "kubeadm rejects the configuration or a patch: "+exit.Stderr,
		"correct "+cmp.Or(j.options.Config.source, "--config")+
			", --patches, ConfigMap kube-system/kubeadm-config or the node's "+staticpod.PatchesDir))
	return nil
}

func (j *job) listImages(ctx context.Context, v *versionStep) error {
	nodes := filter.Where(j.triedNodes(), func(n *node) bool {
		return !n.isPast(v) && (n.RunsAPIServer() || !j.options.KeepVersions)
	})
	if len(nodes) == 0 {
		return nil
	}
	return nodes[0].visit(ctx, func(n *node, ctx context.Context) (err error) {
		v.images, err = images.List(ctx, n.Host, n.binary("kubeadm", v.version), v.config)
		return err
	})
}

// ownSteps are those that the node has yet to take.
func (n *node) ownSteps() []*versionStep {
	return filter.Where(n.job.versionSteps, func(v *versionStep) bool {
		return !n.isPast(v) && (v.etcdTag == "" || n.RunsAPIServer())
	})
}

func (n *node) renderAndDesign(ctx context.Context) (err error) {
	n.patches = n.remembered.Merged(n.job.options.Patches, n.RunsAPIServer())
	n.renderings, err = n.renderKeepingEdits(ctx,
		filter.Where(n.ownSteps(), func(v *versionStep) bool { return v.etcdTag == "" }))
	if err == nil {
		err = n.designReissues(ctx)
	}
	if err != nil {
		return err
	}
	return n.designUpgrades()
}

func (n *node) designUpgrades() (err error) {
	n.patchesAt = map[*versionStep]staticpod.Patches{}
	last := &nodeUpgrade{
		node: n, after: n.Files, next: n.Manifests, to: &versionStep{}, fromKubelet: n.KubeletVersion(),
	}
	for _, v := range n.ownSteps() {
		u := &nodeUpgrade{
			node: n, to: v, before: last.after, after: maps.Clone(last.after), current: last.next,
			fromKubelet: last.toKubelet(),
		}
		if v.etcdTag != "" {
			err = u.patchEtcd()
		} else {
			err = u.adopt(n.renderings[v])
		}
		if err != nil {
			return fmt.Errorf("planning %s for %s: %w", v, n.Name, err)
		}
		// An interrupted run may have left only the last steps undone.
		last = u
		if u.disturbs() || u.newBinaries || len(u.changed())+len(u.exposed) > 0 ||
			v == n.job.lastStep() && (n.lacksPackages(v.version) || n.journaled && len(n.upgrades) == 0) {
			n.upgrades = append(n.upgrades, u)
		}
	}
	n.final, n.designed = last.after, true
	return nil
}

func (u *nodeUpgrade) toKubelet() string {
	if u.to.version == "" || u.to.etcdTag != "" || u.job.options.KeepVersions {
		return u.fromKubelet
	}
	return u.to.version
}

func (u *nodeUpgrade) patchEtcd() (err error) {
	u.next = maps.Clone(u.current)
	repository, tag := kubeadm.SplitImage(imageOf(u.current[kubeadm.Etcd]))
	if !kubeadm.Older(tag, u.to.etcdTag) {
		return nil
	}
	// A restart would start whichever kubelet is installed.
	if u.Machine.KubeletVersion != u.fromKubelet && len(u.upgrades) == 0 {
		u.job.Report(check.KubeletVersion.Block(u.Name,
			fmt.Sprintf("its kubelet runs %s, but the restart of etcd would start the installed %s",
				u.fromKubelet, u.Machine.KubeletVersion),
			"install kubelet "+u.fromKubelet+" again"))
	}
	path, pod := kubeadm.ManifestPath(kubeadm.Etcd), u.current[kubeadm.Etcd].DeepCopy()
	kubeadm.ComponentContainer(pod, kubeadm.Etcd).Image = repository + ":" + u.to.etcdTag
	u.next[kubeadm.Etcd], u.stop, u.restartsKubelet = pod, u.job.State.Config.Components(), true
	u.after[path], err = staticpod.ManifestFile(path, pod)
	return err
}

// adopt takes from a rendering what really differs, and finds what must restart for it.
func (u *nodeUpgrade) adopt(rendered rendering) (err error) {
	if err := u.adoptManifests(rendered); err != nil {
		return err
	}
	if err := u.adoptKubeletFiles(rendered); err != nil {
		return err
	}
	if u.to == u.job.lastStep() {
		u.adoptPlacedFiles()
		u.adoptReissues()
		u.adoptFirstPass()
	}
	version, upgrades := u.to.version, !u.job.options.KeepVersions
	newKubelet := upgrades && (u.fromKubelet != version || u.Machine.KubeletVersion != version)
	u.newBinaries = newKubelet && slices.Contains(u.staged, version) || upgrades && u.Machine.KubeadmVersion != version
	if u.RunsAPIServer() && u.to == u.job.lastStep() && u.apiVersion() != version && u.kubeadmOptions().renews() {
		u.designRenewal()
	}
	switch {
	// A new kubelet re-hashes static pods, and would restart them at a time of its own choosing.
	case u.RunsAPIServer() && (newKubelet || u.renews || u.renewsBeyondKubeadm):
		u.stop = u.to.config.Components()
	// An API server stalls while its etcd is away.
	case u.stops(kubeadm.Etcd) && !u.stops(kubeadm.APIServer):
		u.stop = append(u.stop, kubeadm.APIServer)
	}
	u.changesKubelet = u.changesKubelet || newKubelet
	u.restartsKubelet = u.changesKubelet || u.stops(kubeadm.APIServer)
	// A node that an interrupted run had drained is drained for the steps that remain, such as a reboot.
	u.drains = (kubeadm.MinorOf(u.fromKubelet) != kubeadm.MinorOf(u.toKubelet()) || u.cordoned || u.runsScript() ||
		u.drained && u.job.options.Hooks.AfterNode != "") && !u.job.options.NoDrain && len(u.job.nodes) > 1
	u.patchesAt[u.to] = rendered.patches
	for _, file := range rendered.patches.Files() {
		u.after[file.Path] = file
	}
	if len(u.changed()) > 0 {
		u.after[checksumsPath], err = checksumsFile(u.after, filter.Where(u.renderedPaths(), u.remakes))
	}
	return err
}

// renderedPaths lists the files that kubeadm makes anew at every upgrade.
func (n *node) renderedPaths() []string {
	var paths []string
	for _, component := range slices.Sorted(maps.Keys(n.Manifests)) {
		paths = append(paths, kubeadm.ManifestPath(component))
	}
	return append(paths, kubeadm.KubeletConfig)
}

// remakes reports whether the upgrade replaces a rendered file. The user may have asked to leave it as it is.
func (n *node) remakes(path string) bool {
	options := n.kubeadmOptions()
	return !slices.Contains(n.untouched, path) &&
		(path != kubeadm.ManifestPath(kubeadm.Etcd) || options.upgradesEtcd()) &&
		(path != kubeadm.KubeletConfig || !options.skips("kubelet-config"))
}
