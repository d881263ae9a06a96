package upgrade

import (
	"context"
	"maps"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// The names of kubeadm's timeouts that bound a window.
const componentTimeout, kubeletTimeout = "controlPlaneComponentHealthCheck", "kubeletHealthCheck"

// rehearse works out each move's window, and shows that the node would come back from it. It comes last,
// since the trials name the cause of a rejected flag better.
func (j *job) rehearse(ctx context.Context) error {
	if j.Blocked() {
		return nil
	}
	for _, n := range j.nodes {
		var previous *change.Change
		for _, m := range where(n.moves, (*move).disturbs) {
			m.change = m.designChange(previous)
			previous = m.change
		}
	}
	nodes := where(j.triedNodes(), (*node).hasMoves)
	if len(nodes) == 0 {
		return nil
	}
	return j.Session.Show("rehearse the restarts", func() error {
		return j.visitEach(ctx, nodes, (*node).rehearseMoves)
	})
}

func (n *node) rehearseMoves(ctx context.Context) error {
	for _, m := range where(n.moves, (*move).disturbs) {
		if err := n.job.Note(m.change.Check(ctx)); err != nil {
			return err
		}
		if err := m.checkBinding(ctx); err != nil {
			return err
		}
		m.leaveToKubeadm()
	}
	return nil
}

// designChange gives all that the move does to the node, whether its window or kubeadm does it.
func (m *move) designChange(previous *change.Change) *change.Change {
	c := &change.Change{
		Target: m.job.Target(m.Node), Guard: guard.New(m.Host, verb), After: previous, OnState: m.follow,
		Staged: m.renewal.Sources(m.renewalDir()),
		Expect: m.expected(),
		Limit:  m.job.options.Config.timeout(kubeletTimeout),
	}
	for _, path := range m.changed() {
		c.Write = append(c.Write, m.after[path])
	}
	if m.restartsKubelet {
		c.Kubelet = &change.Kubelet{Version: m.toKubelet(), Drained: m.drains}
	}
	if m.newPrograms {
		for name, path := range m.installed.Programs {
			c.Staged[path] = m.program(name, m.hop.version)
		}
	}
	if m.newPrograms && m.restartsKubelet {
		c.Kubelet.Program = m.program("kubelet", m.hop.version)
	}
	if !m.RunsAPIServer() {
		return c
	}
	c.Limit = max(c.Limit, m.job.options.Config.timeout(componentTimeout))
	c.Pods = &change.Pods{
		Before: m.current, After: m.next, Restart: m.stop, Readers: m.readers(), Endpoint: m.identity.Endpoint,
		Kubectl: m.program("kubectl", m.hop.version), RaisesEtcd: m.commitsEtcd, ControlPlane: &m.job.ControlPlane,
	}
	if len(m.renewal.Renew) > 0 {
		c.Effect = func(ctx context.Context) error { return m.renewal.Verify(ctx, m.Host, m.next) }
	}
	return c
}

// expected holds the files that must not have been edited since the plan was made.
func (m *move) expected() map[string][]byte {
	files := map[string][]byte{}
	for _, path := range m.renderedPaths() {
		// After an earlier hop, kubeadm has written the files again, in its own layout.
		if !m.byKubeadm() && (m == m.moves[0] || path != kubeadm.KubeletConfig && !m.job.options.ByKubeadm) {
			files[path] = m.before[path].Data
		}
	}
	return files
}

// leaveToKubeadm takes out of a checked change what kubeadm does before the window opens.
func (m *move) leaveToKubeadm() {
	if !m.byKubeadm() {
		return
	}
	c := m.change
	c.Write = where(c.Write, func(file host.File) bool { return !strings.HasPrefix(file.Path, kubeadm.ManifestsDir) })
	c.Pods.Restart, c.Pods.RaisesEtcd = m.windowStops(), false
	if !m.windowRenews() {
		maps.DeleteFunc(c.Staged, func(_, source string) bool { return strings.HasPrefix(source, m.renewalDir()) })
	}
}

// installSteps put the move's files in place. The last is the node's commit point.
func (m *move) installSteps() []operation.Step {
	keep := "keep " + m.hop.String()
	if !m.hasWindow() {
		step := m.step(keep, m.installWithoutWindow)
		step.Commit = true
		return []operation.Step{step}
	}
	open := "open its window, which restarts " + m.change.Restarted()
	if m.commitsEtcd {
		open += "; etcd cannot go back once it has come up"
	}
	return m.change.Steps(open, keep)
}

// awaitPeers sees that the rest of the control plane can stand in for this node.
func (m *move) awaitPeers(ctx context.Context) error {
	return m.job.ControlPlane.AwaitPeersReady(ctx, m.Name, m.stop)
}

// follow keeps the node's status, and finishes a move that has been kept.
func (m *move) follow(ctx context.Context, state change.State) error {
	switch state {
	case change.Untouched:
	case change.Unfinished:
		m.result.Status = statusUnfinished
	case change.RolledBack:
		m.result.Status = statusRolledBack
	case change.Kept:
		m.result.OutageSeconds += m.change.Outage().Seconds()
		return m.finish(ctx)
	}
	return nil
}

// finish follows the installation of the move's files.
func (m *move) finish(ctx context.Context) error {
	if m.runsAheadOfConfig() {
		entry := m.job.journal.Left[operation.WholeCluster]
		entry.NewConfig = true
		if err := m.job.record(ctx, operation.WholeCluster, entry); err != nil {
			return err
		}
	}
	// An installation that was cut short may have holds to put back.
	if _, resumed := m.job.journal.Left[m.Name]; m.hop.etcdTag != "" || !resumed && !m.lacksPackages(m.hop.version) {
		return nil
	}
	return m.job.downloader.InstallPackages(ctx, m.Host, m.installed, m.hop.version, m.stagingDir(m.hop.version))
}

// installWithoutWindow is for what nothing that runs depends on: patches, the record, kubeadm and kubectl.
func (m *move) installWithoutWindow(ctx context.Context) error {
	const install = `cp -p -- "$1" "$2.cpjoin" && sync -d -- "$2.cpjoin" && mv -fT -- "$2.cpjoin" "$2"`
	m.result.Status = statusUnfinished
	for name, path := range m.installed.Programs {
		if !m.newPrograms || name == "kubelet" {
			continue
		}
		if _, err := m.Host.Run(ctx,
			host.Script{
				Name: "install-program", Text: install, Args: []string{m.program(name, m.hop.version), path},
			}); err != nil {
			return err
		}
	}
	var files []host.File
	for _, path := range where(m.changed(), func(path string) bool {
		return !strings.HasPrefix(path, kubeadm.ManifestsDir)
	}) {
		files = append(files, m.after[path])
	}
	if err := m.Host.Write(ctx, files...); err != nil {
		return err
	}
	return m.finish(ctx)
}
