package upgrade

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/drain"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/images"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/renewal"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
	"github.com/cpjoin/cpjoin/pkg/survey"
)

// move is what one hop does to one node.
type move struct {
	*node
	hop *hop
	// before and after are the node's files, and current and next the manifests among them.
	before, after host.Files
	current, next staticpod.Manifests
	// fromKubelet is the version of the kubelet that runs before.
	fromKubelet string
	// stop lists the components to restart.
	stop []string

	newPrograms, renews, drains bool
	// changesKubelet is about its program and its files. It also restarts with the API server.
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

func (m *move) stops(component string) bool { return slices.Contains(m.stop, component) }

func (m *move) disturbs() bool { return m.restartsKubelet || len(m.stop) > 0 }

// hasWindow is false too if kubeadm restarts all that needs it.
func (m *move) hasWindow() bool {
	return m.disturbs() && (!m.byKubeadm() || m.changesKubelet || m.windowRestartsAfterKubeadm())
}

func (m *move) windowRenews() bool { return m.renewsBeyondKubeadm || m.renews && !m.byKubeadm() }

func (m *move) windowRestartsAfterKubeadm() bool {
	return m.renewsBeyondKubeadm || len(m.readers()) > 0
}

// windowStops lists the components that the window, and not only kubeadm, restarts.
func (m *move) windowStops() []string {
	if m.byKubeadm() && m.fromKubelet == m.hop.version && !m.renewsBeyondKubeadm {
		return nil
	}
	return m.stop
}

// changed lists the files that the move writes.
func (m *move) changed() []string {
	return where(slices.Sorted(maps.Keys(m.after)), func(path string) bool {
		return !m.before.Has(path) || !bytes.Equal(m.before[path].Data, m.after[path].Data)
	})
}

// design works out every node's files at every hop.
func (j *job) design(ctx context.Context) error {
	err := j.Session.Show("render the new manifests and kubelet files", func() error {
		for _, h := range j.hops {
			if err := j.listImages(ctx, h); err != nil {
				return j.unlessRejected(err)
			}
		}
		if !j.onlyLooks {
			j.insertEtcdHops()
		}
		err := j.visitEach(ctx, j.triedNodes(), func(n *node, ctx context.Context) error {
			return n.job.unlessRejected(n.renderAndDesign(ctx))
		})
		for _, n := range j.followers() {
			if err == nil && n.model.designed {
				n.patches, n.renderings = n.model.patches, n.model.renderings
				err = n.designMoves()
			}
		}
		return err
	})
	for _, n := range j.chosenNodes() {
		for _, m := range n.moves {
			m.hop.moves = append(m.hop.moves, m)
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
		"correct --config, --patches, ConfigMap kube-system/kubeadm-config or the node's "+staticpod.PatchesDir))
	return nil
}

func (j *job) listImages(ctx context.Context, h *hop) error {
	nodes := where(j.triedNodes(), func(n *node) bool { return !n.isPast(h) })
	if len(nodes) == 0 {
		return nil
	}
	return nodes[0].visit(ctx, func(n *node, ctx context.Context) (err error) {
		h.images, err = images.List(ctx, n.Host, n.program("kubeadm", h.version), h.config)
		return err
	})
}

// ownHops are those that the node has yet to take.
func (n *node) ownHops() []*hop {
	return where(n.job.hops, func(h *hop) bool { return !n.isPast(h) && (h.etcdTag == "" || n.RunsAPIServer()) })
}

func (n *node) renderAndDesign(ctx context.Context) (err error) {
	n.patches = n.remembered.Merged(n.job.options.Patches, n.RunsAPIServer())
	n.renderings, err = n.renderKeepingEdits(ctx, where(n.ownHops(), func(h *hop) bool { return h.etcdTag == "" }))
	if err != nil {
		return err
	}
	return n.designMoves()
}

func (n *node) designMoves() (err error) {
	n.patchesAt = map[*hop]staticpod.Patches{}
	last := &move{node: n, after: n.Files, next: n.Manifests, hop: &hop{}, fromKubelet: n.KubeletVersion()}
	for _, h := range n.ownHops() {
		m := &move{
			node: n, hop: h, before: last.after, after: maps.Clone(last.after), current: last.next,
			fromKubelet: last.toKubelet(),
		}
		if h.etcdTag != "" {
			err = m.patchEtcd()
		} else {
			err = m.adopt(n.renderings[h])
		}
		if err != nil {
			return fmt.Errorf("planning %s for %s: %w", h, n.Name, err)
		}
		// An interrupted run may have left only the last steps undone.
		last = m
		if m.disturbs() || m.newPrograms || len(m.changed()) > 0 ||
			h == n.job.lastHop() && (n.lacksPackages(h.version) || n.journaled && len(n.moves) == 0) {
			n.moves = append(n.moves, m)
		}
	}
	n.final, n.designed = last.after, true
	return nil
}

func (m *move) toKubelet() string {
	if m.hop.version == "" || m.hop.etcdTag != "" {
		return m.fromKubelet
	}
	return m.hop.version
}

func (m *move) patchEtcd() (err error) {
	m.next = maps.Clone(m.current)
	repository, tag := kubeadm.SplitImage(imageOf(m.current[kubeadm.Etcd]))
	if !kubeadm.Older(tag, m.hop.etcdTag) {
		return nil
	}
	// A restart would start whichever kubelet is installed.
	if m.Machine.KubeletVersion != m.fromKubelet && len(m.moves) == 0 {
		m.job.Report(check.KubeletVersion.Block(m.Name,
			fmt.Sprintf("its kubelet runs %s, but the window for etcd would start the installed %s",
				m.fromKubelet, m.Machine.KubeletVersion),
			"install kubelet "+m.fromKubelet+" again"))
	}
	path, pod := kubeadm.ManifestPath(kubeadm.Etcd), m.current[kubeadm.Etcd].DeepCopy()
	kubeadm.ComponentContainer(pod, kubeadm.Etcd).Image = repository + ":" + m.hop.etcdTag
	m.next[kubeadm.Etcd], m.stop, m.restartsKubelet = pod, m.job.State.Config.Components(), true
	m.after[path], err = staticpod.ManifestFile(path, pod)
	return err
}

// adopt takes from a rendering what really differs, and finds what must restart for it.
func (m *move) adopt(rendered rendering) (err error) {
	if err := m.adoptManifests(rendered); err != nil {
		return err
	}
	if err := m.adoptKubeletFiles(rendered); err != nil {
		return err
	}
	version := m.hop.version
	newKubelet := m.fromKubelet != version || m.Machine.KubeletVersion != version
	m.newPrograms = newKubelet && slices.Contains(m.staged, version) || m.Machine.KubeadmVersion != version
	// A node that an interrupted run had drained is drained for the steps that remain, such as a reboot.
	m.drains = (kubeadm.MinorOf(m.fromKubelet) != kubeadm.MinorOf(version) || m.cordoned ||
		m.drained && m.job.options.AfterNode != "") && !m.job.options.NoDrain && len(m.job.nodes) > 1
	if m.RunsAPIServer() && m.hop == m.job.lastHop() && m.apiVersion() != version && m.kubeadmOptions().renews() {
		m.designRenewal()
	}
	switch {
	// A new kubelet re-hashes static pods, and would restart them at a time of its own choosing.
	case m.RunsAPIServer() && (newKubelet || m.renews || m.renewsBeyondKubeadm):
		m.stop = m.hop.config.Components()
	// An API server stalls while its etcd is away.
	case m.stops(kubeadm.Etcd) && !m.stops(kubeadm.APIServer):
		m.stop = append(m.stop, kubeadm.APIServer)
	}
	m.changesKubelet = m.changesKubelet || newKubelet
	m.restartsKubelet = m.changesKubelet || m.stops(kubeadm.APIServer)
	m.patchesAt[m.hop] = rendered.patches
	for _, file := range rendered.patches.Files() {
		m.after[file.Path] = file
	}
	if len(m.changed()) > 0 {
		m.after[checksumsPath], err = checksumsFile(m.after, where(m.renderedPaths(), m.remakes))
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

// remakes is false for a rendered file that the user has asked to leave as it is.
func (n *node) remakes(path string) bool {
	options := n.kubeadmOptions()
	return (path != kubeadm.ManifestPath(kubeadm.Etcd) || options.upgradesEtcd()) &&
		(path != kubeadm.KubeletConfig || !options.skips("kubelet-config"))
}

func (m *move) adoptManifests(rendered rendering) (err error) {
	if !m.RunsAPIServer() {
		return nil
	}
	m.next = maps.Clone(m.current)
	for _, component := range m.hop.config.Components() {
		path, current, next := kubeadm.ManifestPath(component), m.current[component], rendered.manifests[component]
		file := rendered.files[path]
		if !m.remakes(path) {
			continue
		}
		if component == kubeadm.Etcd && kubeadm.MinorOf(kubeadm.TagOf(imageOf(next))) > 0 &&
			kubeadm.Older(kubeadm.TagOf(imageOf(next)), kubeadm.TagOf(imageOf(current))) {
			next = next.DeepCopy()
			kubeadm.ComponentContainer(next, component).Image = imageOf(current)
			file, err = staticpod.ManifestFile(path, next)
			if err != nil {
				return err
			}
		}
		if edits, err := staticpod.Diff(component, current, next); err != nil {
			return err
		} else if !edits.Empty() {
			m.next[component], m.after[path], m.stop = next, file, append(m.stop, component)
		}
	}
	m.job.Report(checkManifests(m.Name, m.current, m.next))
	return nil
}
