package join

import (
	"context"

	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/kubeconfig"
)

// designLocalKubelet plans to point the kubelet at its own API server, and shows that it would start again.
// Even if its file is right, an interrupted run may not have got to the restart.
func (c *candidate) designLocalKubelet(ctx context.Context) error {
	c.localKubelet = &change.Change{Target: c.job.Target(c.Node), Guard: c.guards.start}
	local, err := kubeconfig.WithServer(c.Files[kubeadm.KubeletKubeconfig].Data,
		"https://"+c.identity.Endpoint.String())
	// An unusable file is a finding already.
	if err == nil && c.job.release.KubeletUsesLocalAPIServer(c.config().FeatureGates) {
		c.localKubelet.Write = []host.File{host.NewFile(kubeadm.KubeletKubeconfig, local, 0o600)}
		c.localKubelet.Kubelet = &change.Kubelet{ServerComesLater: true}
	}
	return c.job.Note(c.localKubelet.Check(ctx))
}

// designKubeletPatch plans to restart the kubelet on its patches, if there are any, and shows that it would start.
func (c *candidate) designKubeletPatch(ctx context.Context) error {
	if !c.patchesKubelet() {
		return nil
	}
	patched, err := c.patchedKubeletConfig(c.Files[kubeadm.KubeletConfig].Data)
	if c.found[kubeletGuard] != "" {
		// The guard may have fired since, and then the file is the original.
		if again, gone := c.patchedOriginal(ctx); gone == nil {
			patched, err = again, nil
		}
	}
	if err != nil {
		return ctx.Err() // a failure was a finding
	}
	c.kubeletPatch = &change.Change{
		Target: c.job.Target(c.Node), Guard: c.guards.kubelet,
		Write: []host.File{host.NewFile(kubeadm.KubeletConfig, patched, 0o644)}, Kubelet: &change.Kubelet{},
	}
	return c.job.Note(c.kubeletPatch.Check(ctx))
}
