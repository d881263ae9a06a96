package upgrade

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/renewal"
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

func (n *node) wantedImages() []string {
	var wanted []string
	for _, m := range n.moves {
		for component, pod := range m.next {
			if imageOf(pod) != imageOf(m.current[component]) {
				wanted = append(wanted, imageOf(pod))
			}
		}
		if next := n.job.addOns.at(m.hop); m.hop.etcdTag == "" && m.newPrograms {
			wanted = append(wanted, strings.Fields(next.proxy+" "+next.dns)...)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(wanted)))
}

func (n *node) pullImages(ctx context.Context) error {
	wanted := n.wantedImages()
	if len(wanted) == 0 || n.pulled {
		return nil
	}
	failures, err := n.job.Session.Hosts.PullImages(ctx, n.Object, wanted)
	if findings := check.PullFailures(n.Name, failures); err == nil && n.job.Blocks(findings) {
		for _, finding := range findings {
			err = errors.Join(err, errors.New(finding.Problem+"; "+finding.Cure))
		}
	}
	n.pulled = err == nil
	return err
}

// filesDir is private, since it holds keys.
func (n *node) filesDir(h *hop) string {
	return fmt.Sprintf("%s/files-%d", n.job.workDir, slices.Index(n.job.hops, h))
}

func (m *move) renewalDir() string { return m.filesDir(m.hop) + "/renewed" }

func (m *move) stageFiles(ctx context.Context) error {
	dir := m.filesDir(m.hop)
	// An earlier run's copies may be hard links to live files.
	if _, err := m.Host.Command(ctx, "rm", "-rf", "--one-file-system", "--", dir); err != nil {
		return err
	}
	if err := m.Host.Write(ctx, host.File{Path: dir, Kind: host.Directory, Mode: 0o700}); err != nil ||
		!m.windowRenews() {
		return err
	}
	return m.renewal.Stage(ctx, renewal.Staging{
		Host: m.Host, Kubeadm: m.program("kubeadm", m.hop.version), Dir: m.renewalDir(), Config: m.hop.config,
		Identity: m.identity,
		Edited:   []host.File{m.after[kubeadm.KubeletKubeconfig]},
	})
}
