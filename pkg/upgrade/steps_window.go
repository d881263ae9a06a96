package upgrade

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// The names of kubeadm's timeouts that bound a window.
const componentTimeout, kubeletTimeout = "controlPlaneComponentHealthCheck", "kubeletHealthCheck"

func (m *move) windowSteps() []operation.Step {
	open := m.step("open its window, which restarts "+m.restarted(), m.open)
	open.Undo = m.rollBack
	if !m.controlPlane {
		return []operation.Step{open, m.step("verify it", func(ctx context.Context) error {
			if err := m.awaitVerdict(ctx); err != nil {
				return err
			}
			return m.verify(ctx)
		})}
	}
	return []operation.Step{open, m.step("wait for the node to judge itself", m.awaitVerdict), m.step("verify it", m.verify)}
}

func (m *move) restarted() string {
	names := slices.Clone(m.windowStops())
	if len(names) == len(m.next) && len(names) > 0 {
		names = []string{"its control plane"}
	}
	if m.restartsKubelet {
		names = append(names, "the kubelet")
	}
	text := strings.Join(names, " and ")
	if m.commitsEtcd {
		text += "; etcd cannot go back after this"
	}
	return text
}

func (m *move) window() controlplane.Window {
	window := controlplane.Window{
		Node: m.Name, Files: maps.Clone(m.sources), Expected: map[string][]byte{}, Limit: m.options.Config.timeout(componentTimeout),
		Before: m.current, After: m.next, Endpoint: m.identity.Endpoint, Stop: m.windowStops(), KeepKubelet: !m.restartsKubelet,
		Kubectl: m.program("kubectl", m.hop.version),
	}
	for _, path := range m.renderedPaths() {
		switch manifest := path != kubeadm.KubeletConfig; {
		case m.byKubeadm() && manifest:
			delete(window.Files, path)
		// After an earlier hop, kubeadm has written the files again, in its own layout.
		case !m.byKubeadm() && (m == m.moves[0] || manifest && !m.options.ByKubeadm):
			window.Expected[path] = m.before[path].Data
		}
	}
	return window
}

func (m *move) open(ctx context.Context) error {
	window := m.window()
	protected := slices.Sorted(maps.Keys(window.Files))
	if m.commitsEtcd {
		protected = slices.DeleteFunc(protected, func(path string) bool { return path == kubeadm.ManifestPath(kubeadm.Etcd) })
	}
	m.guard = guard.New(m.host, verb)
	if err := m.guard.Arm(ctx, protected...); err != nil {
		return err
	}
	if err := m.awaitPeers(ctx); err != nil {
		return err
	}
	m.opened, m.result.Status = true, statusUnfinished
	return m.guard.Start(ctx, window.Job())
}

func (m *move) awaitVerdict(ctx context.Context) (err error) {
	m.output, err = m.guard.Await(ctx, m.window().Job().Limit)
	if m.etcd != nil && m.restartsKubelet {
		// A connection that the restart has cut would otherwise wait out its back-off.
		m.etcd.Close()
	}
	return err
}

func (m *move) keep(ctx context.Context) (err error) {
	m.result.Status, m.halfway = statusUnfinished, true
	if m.hasWindow() {
		err = m.guard.Confirm(ctx)
		if stopped, ready := controlplane.WindowTimes(m.output); m.stops(kubeadm.APIServer) && ready.After(stopped) {
			m.result.OutageSeconds += ready.Sub(stopped).Seconds()
		}
	} else {
		err = m.installWithoutWindow(ctx)
	}
	if errors.Is(err, guard.ErrFired) {
		m.result.Status, m.halfway = statusRolledBack, false
	}
	if err == nil && m.runsAheadOfConfig() {
		err = m.record(ctx, wholeCluster, journalEntry{Corefile: m.unfinished[wholeCluster].Corefile, NewConfig: true})
	}
	// An installation that was cut short may have holds to put back.
	if _, resumed := m.unfinished[m.Name]; err != nil || m.hop.etcdTag != "" || !resumed && !m.lacksPackages(m.hop.version) {
		return err
	}
	return m.courier.InstallPackages(ctx, m.host, m.installed, m.hop.version, m.stagingDir(m.hop.version))
}

// installWithoutWindow is for what nothing that runs depends on: patches, the record, kubeadm and kubectl.
func (m *move) installWithoutWindow(ctx context.Context) error {
	const install = `cp -p -- "$1" "$2.cpjoin" && sync -- "$2.cpjoin" && mv -fT -- "$2.cpjoin" "$2"`
	var files []host.File
	for _, path := range where(m.changed(), func(path string) bool { return !strings.HasPrefix(path, kubeadm.ManifestsDir) }) {
		files = append(files, m.after[path])
	}
	for name, path := range m.installed.Programs {
		if !m.newPrograms || name == "kubelet" {
			continue
		}
		if _, err := m.host.Run(ctx, host.Script{Name: "install-program", Text: install, Args: []string{m.sources[path], path}}); err != nil {
			return err
		}
	}
	if len(files) == 0 {
		return nil
	}
	return m.host.Write(ctx, files...)
}

// rollBack lets the node finish its window. One that ends well is kept, since undoing it would be a second outage.
func (m *move) rollBack(ctx context.Context) (err error) {
	defer func() { m.halfway = m.halfway || err != nil }()
	if !m.opened {
		return m.guard.Restore(ctx)
	}
	err = m.awaitVerdict(ctx)
	if err == nil && !m.failedVerification && m.verify(ctx) == nil {
		return m.keep(ctx)
	}
	if errors.Is(err, guard.ErrNoJob) {
		m.result.Status = statusPlanned
		return m.guard.Restore(ctx)
	}
	if err = controlplane.UndoWindow(ctx, m.guard, err, m.othersHoldQuorum); err != nil {
		return err
	}
	m.result.Status = statusRolledBack
	return m.awaitComponents(ctx, m.current)
}

// othersHoldQuorum refuses to stop a member that the cluster needs.
func (m *move) othersHoldQuorum(ctx context.Context) error {
	if !m.stops(kubeadm.Etcd) {
		return nil
	}
	if err := controlplane.OthersHoldQuorum(ctx, m.etcd, m.manifests.EtcdPeerURL()); err != nil {
		return fmt.Errorf("it is left on %s, since %w", m.hop, err)
	}
	return nil
}
