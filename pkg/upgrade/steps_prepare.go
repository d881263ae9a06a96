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

// prepare pulls the node's images and stages its files, which disturbs nothing.
func (n *node) prepare(ctx context.Context) error {
	n.usesWorkDir = true
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return n.pullImages(ctx) })
	for _, u := range n.upgrades {
		group.Go(func() error { return u.stageFiles(ctx) })
	}
	return group.Wait()
}

func (n *node) wantedImages() []string {
	var wanted []string
	for _, u := range n.upgrades {
		for component, pod := range u.next {
			if imageOf(pod) != imageOf(u.current[component]) {
				wanted = append(wanted, imageOf(pod))
			}
		}
		next := n.job.addOns.at(u.to)
		if u.to.etcdTag == "" && u.newBinaries {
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

// filesDir returns the directory in which a version step's files are staged. It is private, since it holds keys.
func (n *node) filesDir(v *versionStep) string {
	return fmt.Sprintf("%s/files-%d", n.job.workDir, slices.Index(n.job.versionSteps, v))
}

func (u *nodeUpgrade) renewalDir() string { return u.filesDir(u.to) + "/renewed" }

func (u *nodeUpgrade) stageFiles(ctx context.Context) error {
	dir := u.filesDir(u.to)
	// An earlier run's copies may be hard links to live files.
	if _, err := u.Host.Command(ctx, "rm", "-rf", "--one-file-system", "--", dir); err != nil {
		return err
	}
	if err := u.Host.Write(ctx, host.File{Path: dir, Kind: host.Directory, Mode: 0o700}); err != nil ||
		!u.windowRenews() {
		return err
	}
	return u.renewal.Stage(ctx, renewal.Staging{
		Host: u.Host, Kubeadm: u.binary("kubeadm", u.to.version), Dir: u.renewalDir(), Config: u.to.config,
		Identity: u.identity,
		Edited:   append(u.reissuedFiles(), u.after[kubeadm.KubeletKubeconfig]),
	})
}
