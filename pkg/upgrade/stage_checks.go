package upgrade

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/cpjoin/cpjoin/pkg/check"
)

func (n *node) checkDowngrade(ctx context.Context, version string) error {
	downgrade, err := n.job.downloader.LaterDowngrade(ctx, n.Host, n.installed, version, n.stagingDir(version))
	if err != nil {
		return fmt.Errorf("asking the package manager of %s about the kubelet: %w", n.Name, err)
	}
	if downgrade != nil {
		n.job.Report(check.PackageDowngrade.Block(n.Name, downgrade.Problem, downgrade.Cure))
	}
	return nil
}

// checkPodCapacity looks ahead to the pods that try and pull images, which run one at a time on a node that is nearly full.
func (n *node) checkPodCapacity(ctx context.Context, versionSteps []*versionStep) error {
	if !slices.ContainsFunc(versionSteps, func(v *versionStep) bool {
		return v.version != n.KubeletVersion() || n.RunsAPIServer() && v.version != n.apiVersion()
	}) {
		return nil
	}
	free, err := n.job.Session.Hosts.FreePodSlots(ctx, n.Name)
	if apierrors.IsForbidden(err) {
		return nil // the kubelet then does the counting, when the images are pulled, which is before any node changes
	} else if err == nil {
		n.job.Report(check.TooFewPodSlots(n.Name, free, 2, "the helper and for pulling images"))
	}
	return err
}
