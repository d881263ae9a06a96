package upgrade

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// rendering is what a kubeadm would write on a node.
type rendering struct {
	files     host.Files
	manifests staticpod.Manifests
	// patches are those that gave it.
	patches staticpod.Patches
}

func (n *node) renderVersion(ctx context.Context, v *versionStep) (rendering, error) {
	config, err := n.configFor(v)
	if err != nil {
		return rendering{}, err
	}
	return n.render(ctx, controlplane.Rendering{
		Kubeadm: n.binary("kubeadm", v.version), Config: config, Patches: n.patches,
		KubeletConfig: cmp.Or(n.job.next.Kubelet, n.job.stored.Kubelet),
		HealthTimeout: n.job.options.Config.upgrade.Timeouts[componentTimeout].Duration,
	})
}

// render has kubeadm make the node's files. It takes two passes if the patches keep flags by their position.
func (n *node) render(ctx context.Context, request controlplane.Rendering) (rendering, error) {
	request.Node, request.Environment, request.Manifests = n.identity, n.proxyEnvironment(), n.RunsAPIServer()
	all := request.Patches
	request.Patches = all.WithoutKeptFlags()
	result, err := n.renderOnce(ctx, request)
	if err != nil || len(request.Patches) == len(all) {
		return result, err
	}
	request.Patches, err = all.FitKeptFlags(result.manifests)
	if err != nil {
		return result, err
	}
	return n.renderOnce(ctx, request)
}

func (n *node) renderOnce(ctx context.Context, request controlplane.Rendering) (result rendering, err error) {
	result.patches = request.Patches
	result.files, err = request.Run(ctx, n.Host)
	if err != nil || !n.RunsAPIServer() {
		return result, err
	}
	result.manifests, err = staticpod.ParseManifests(result.files, request.Config.Components())
	if err != nil || n.Files.Has(request.Config.PKI("ca.key")) {
		return result, err
	}
	// Rendering hides the node's certificates, so kubeadm does not see that the authority is external.
	path, pod := kubeadm.ManifestPath(kubeadm.ControllerManager), result.manifests[kubeadm.ControllerManager]
	staticpod.WithoutDefaultSigner(pod, request.Config)
	result.files[path], err = staticpod.ManifestFile(path, pod)
	return result, err
}

// proxyEnvironment is what kubeadm's own environment held when it last wrote the API server's manifest.
func (n *node) proxyEnvironment() []string {
	if !n.RunsAPIServer() {
		return nil
	}
	var settings []string
	for _, variable := range kubeadm.ComponentContainer(n.Manifests[kubeadm.APIServer], kubeadm.APIServer).Env {
		inAll := !slices.ContainsFunc([]string{kubeadm.ControllerManager, kubeadm.Scheduler},
			func(component string) bool {
				return !slices.Contains(kubeadm.ComponentContainer(n.Manifests[component], component).Env, variable)
			})
		configured := slices.Contains(n.job.State.Config.APIServer.ExtraEnvs, kubeadm.Named{Name: variable.Name})
		if strings.HasSuffix(strings.ToLower(variable.Name), "_proxy") && variable.Value != "" && inAll && !configured {
			settings = append(settings, variable.Name+"="+variable.Value)
		}
	}
	return settings
}
