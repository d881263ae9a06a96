package upgrade

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// prepare does all that disturbs nothing.
func (n *node) prepare(ctx context.Context) error {
	n.usesWorkDir = true
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return n.pullImages(ctx) })
	for _, m := range n.moves {
		group.Go(func() error { return m.stageFiles(ctx) })
	}
	return group.Wait()
}

func (n *node) pullImages(ctx context.Context) error {
	var wanted []string
	for _, m := range n.moves {
		for component, pod := range m.next {
			if imageOf(pod) != imageOf(m.current[component]) {
				wanted = append(wanted, imageOf(pod))
			}
		}
		if next := n.addOns.at(m.hop); m.hop.etcdTag == "" && m.newPrograms {
			wanted = append(wanted, strings.Fields(next.proxy+" "+next.dns)...)
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	failures, err := n.session.Hosts.PullImages(ctx, n.Node.Node, slices.Compact(slices.Sorted(slices.Values(wanted))))
	if findings := check.Pulled(n.Name, failures); err == nil && n.blocks(findings) {
		for _, finding := range findings {
			err = errors.Join(err, errors.New(finding.Problem+"; "+finding.Cure))
		}
	}
	return err
}

// filesDir is private, since it holds keys.
func (n *node) filesDir(h *hop) string {
	return fmt.Sprintf("%s/files-%d", n.workDir, slices.Index(n.hops, h))
}

func (m *move) stageFiles(ctx context.Context) error {
	dir := m.filesDir(m.hop)
	files := []host.File{{Path: dir, Kind: host.Directory, Mode: 0o700}}
	m.sources = map[string]string{}
	for i, path := range m.changed() {
		m.sources[path] = fmt.Sprintf("%s/%d", dir, i)
		files = append(files, host.NewFile(m.sources[path], m.after[path].Data, m.after[path].Mode))
	}
	if m.newPrograms {
		for name, path := range m.installed.Programs {
			m.sources[path] = m.program(name, m.hop.version)
		}
	}
	// An earlier run's copies may be hard links to live files.
	if _, err := m.host.Command(ctx, "rm", "-rf", "--one-file-system", "--", dir); err != nil {
		return err
	}
	if err := m.host.Write(ctx, files...); err != nil || !m.renews || m.byKubeadm() {
		return err
	}
	return m.stageRenewal(ctx, dir+"/renewed")
}

func (m *move) stageRenewal(ctx context.Context, dir string) error {
	config := m.hop.config
	paths := where(slices.Compact(slices.Sorted(slices.Values(append(config.IssuedFiles(), kubeadm.SuperAdminKubeconfig)))), m.files.Has)
	renewal, err := controlplane.StageRenewal(ctx, m.host, m.program("kubeadm", m.hop.version), config, m.identity, dir, paths)
	if err != nil {
		return err
	}
	if maps.Copy(m.sources, renewal.Files); renewal.NeedsKubeletBinding {
		return cluster.BindKubeletClient(ctx, m.session.Client)
	}
	return nil
}
