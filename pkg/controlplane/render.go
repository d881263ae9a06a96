// Package controlplane acts on one node's static pods: it has kubeadm render their manifests, restarts them in a
// window, and waits for their health.
package controlplane

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"encoding/base64"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

//go:embed render.sh
var renderScript string

const renderPatchesDir = kubeadm.KubernetesDir + "/render/patches"

// Render has the host's kubeadm make the manifests for a node, which need not be the host itself.
// Nothing on the host changes.
func Render(
	ctx context.Context, on *host.Host, config kubeadm.ClusterConfiguration, node kubeadm.NodeIdentity,
	patches staticpod.Patches,
) (staticpod.Manifests, error) {
	rendering := Rendering{Kubeadm: "kubeadm", Config: config, Node: node, Patches: patches, Manifests: true}
	files, err := rendering.Run(ctx, on)
	if err != nil {
		return nil, err
	}
	return staticpod.ParseManifests(files, config.Components())
}

// Rendering is a request for the files that a kubeadm would write on a node.
type Rendering struct {
	// Kubeadm is the binary's path or name on the host.
	Kubeadm string
	Config  kubeadm.ClusterConfiguration
	Node    kubeadm.NodeIdentity
	Patches staticpod.Patches
	// Environment holds NAME=VALUE for each proxy variable, which kubeadm copies into the manifests.
	Environment []string
	// HealthTimeout is how long the startup probes give a component. Zero means kubeadm's default.
	HealthTimeout time.Duration
	// Manifests asks for the static pods.
	Manifests bool
	// KubeletConfig, the cluster's KubeletConfiguration, asks for the node's own.
	KubeletConfig string
}

// Run returns the files byte for byte, under the paths that they would have. Nothing on the host changes.
func (r Rendering) Run(ctx context.Context, on *host.Host) (host.Files, error) {
	input, err := r.input()
	if err != nil {
		return nil, err
	}
	args := []string{r.Kubeadm, r.Config.CertificatesDir}
	paths := map[string]string{}
	if r.Manifests {
		args = append(args, "control-plane all")
		if r.Config.StackedEtcd() {
			args = append(args, "etcd local")
		}
		for _, component := range r.Config.Components() {
			paths[component+".yaml"] = kubeadm.ManifestPath(component)
		}
	}
	if r.KubeletConfig != "" {
		args, paths[path.Base(kubeadm.KubeletConfig)] = append(args, "kubelet-start"), kubeadm.KubeletConfig
	}
	output, err := on.Run(ctx, host.Script{Name: "render-manifests", Text: renderScript, Args: args, Stdin: input})
	if err != nil {
		return nil, err
	}
	files := host.Files{}
	for line := range strings.Lines(string(output)) {
		name, encoded, _ := strings.Cut(line, " ")
		content, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil {
			return nil, fmt.Errorf("reading the rendered %s: %w", name, err)
		}
		if destination, wanted := paths[name]; wanted {
			files[destination] = host.NewFile(destination, content, 0o600)
		}
	}
	if len(files) != len(paths) {
		return nil, fmt.Errorf("kubeadm on %s rendered %d of %d files", on.Node, len(files), len(paths))
	}
	return files, nil
}

func (r Rendering) input() ([]byte, error) {
	r.Node.HealthTimeout = cmp.Or(r.HealthTimeout, r.Node.HealthTimeout)
	config, err := kubeadm.InitConfig(r.Config, r.Node, renderPatchesDir)
	if err != nil {
		return nil, err
	}
	if r.KubeletConfig != "" {
		config = fmt.Appendf(config, "---\n%s\n", r.KubeletConfig)
	}
	var input bytes.Buffer
	add := func(name string, content []byte) {
		fmt.Fprintln(&input, base64.StdEncoding.EncodeToString([]byte(name)),
			base64.StdEncoding.EncodeToString(content))
	}
	add("kubeadm.yaml", config)
	var environment []byte
	for _, setting := range r.Environment {
		environment = fmt.Appendln(environment, setting)
	}
	add("environment", environment)
	for name, content := range r.Patches {
		add("patches/"+name, content)
	}
	// v1beta3 has no timeout that reaches the probes,
	// so a patch that sorts before all others does what `kubeadm upgrade` will.
	if timeout := r.Node.HealthTimeout; timeout > 0 && r.Config.APIVersion != kubeadm.V1beta4 {
		const period = 10 * time.Second
		for _, component := range r.Config.Components() {
			add("patches/"+component+"!timeout.yaml",
				fmt.Appendf(nil, "spec: {containers: [{name: %s, startupProbe: {failureThreshold: %d}}]}\n",
					component, (timeout+period-1)/period))
		}
	}
	input.WriteString("end\n")
	return input.Bytes(), nil
}
