package join

import (
	"bytes"
	"context"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/renewal"
)

// prepareSteps returns the steps that put keys, files and patches on the node.
// They leave it a worker that the rest of the cluster does not depend on.
func (c *candidate) prepareSteps(issue operation.Step) []operation.Step {
	steps := []operation.Step{
		{
			Node: c.Name, Description: "note the promotion in the journal", Do: c.writeRecord, Forget: c.forgetRecord,
			Bookkeeping: true,
		},
		{
			Node: c.Name, Description: "copy the shared keys and the files that the components read", Do: c.placeFiles,
			Undo: c.guards.files.Restore,
		},
		issue,
	}
	if c.needsKubeletBinding() {
		binding := renewal.BindingStep(c.job.Session)
		binding.Node = c.Name
		steps = append(steps, binding)
	}
	if c.patchesKubelet() {
		steps = append(steps, operation.Step{
			Node: c.Name, Description: "patch the kubelet's configuration and restart it",
			Done: c.kubeletIsPatched, Do: c.patchKubelet, Undo: c.guards.kubelet.Restore,
			Effect: operation.Effect{Restarts: []string{"the kubelet"}},
		})
	}
	return steps
}

func (c *candidate) placeFiles(ctx context.Context) error {
	files := slices.Concat(c.writes, c.patches.Files(), c.instanceConfig())
	stale := c.stalePatches()
	paths := slices.Concat(c.config().IssuedFiles(), stale)
	for _, file := range files {
		paths = append(paths, file.Path)
	}
	begin := c.guards.files.Arm
	if c.found[filesGuard] == guard.Held {
		// etcd may be using these files already.
		begin = c.guards.files.Protect
	}
	if err := begin(ctx, paths...); err != nil {
		return err
	}
	if len(stale) > 0 {
		if err := c.guards.files.Delete(ctx, stale...); err != nil {
			return err
		}
	}
	return c.guards.files.Write(ctx, files...)
}

// instanceConfig supplies the CRI socket where kubeadm would look for it in vain.
func (c *candidate) instanceConfig() []host.File {
	const gate = kubeadm.GateNodeLocalCRISocket
	annotationServes := c.Object.Annotations[kubeadm.CRISocketAnnotation] != "" &&
		!c.job.release.GateEnabled(gate, map[string]bool{gate: false})
	if c.Files.Has(kubeadm.KubeletInstanceConfig) || annotationServes ||
		!c.job.release.GateEnabled(gate, c.config().FeatureGates) {
		return nil
	}
	return []host.File{host.NewFile(kubeadm.KubeletInstanceConfig, kubeadm.InstanceConfig(c.identity.CRISocket), 0o644)}
}

func (c *candidate) patchesKubelet() bool {
	current := c.Files[kubeadm.KubeletConfig].Data
	patched, _ := c.patchedKubeletConfig(current) // a failure was a finding
	return c.found[kubeletGuard] != "" || !bytes.Equal(patched, current)
}

// kubeletIsPatched reports whether an earlier run verified the kubelet on just these patches.
func (c *candidate) kubeletIsPatched(ctx context.Context) (bool, error) {
	if c.found[kubeletGuard] != guard.Held {
		return false, nil
	}
	patched, err := c.patchedOriginal(ctx)
	return bytes.Equal(patched, c.Files[kubeadm.KubeletConfig].Data), err
}

// patchedOriginal returns the kubelet's configuration with the patches applied.
// It starts from the guard's backup, since a JSON patch must not be applied twice.
func (c *candidate) patchedOriginal(ctx context.Context) ([]byte, error) {
	original, err := c.guards.kubelet.Original(ctx, kubeadm.KubeletConfig)
	if err != nil {
		return nil, err
	}
	return c.patchedKubeletConfig(original)
}

// patchKubelet restarts the kubelet on its patched configuration.
// It comes before etcd, so that a patch that breaks the kubelet breaks only a worker.
func (c *candidate) patchKubelet(ctx context.Context) error {
	if err := c.kubeletPatch.Arm(ctx); err != nil {
		return err
	}
	patched, err := c.patchedOriginal(ctx)
	if err != nil {
		return err
	}
	c.kubeletPatch.Write[0].Data = patched
	return c.kubeletPatch.Make(ctx)
}

// holdPreparation stops the timers on what was prepared, before anything comes to depend on it.
func (c *candidate) holdPreparation(ctx context.Context) error {
	if c.patchesKubelet() {
		if err := c.guards.kubelet.Hold(ctx); err != nil {
			return err
		}
	}
	return c.guards.files.Hold(ctx)
}
