package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/configfile"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// repairable are the components that have an endpoint annotation.
var repairable = []string{kubeadm.Etcd, kubeadm.APIServer}

// repair sets the endpoint annotation in one static pod manifest.
type repair struct {
	component string
	manifest  edit
}

// findRepairs finds the node's endpoint annotations that need a repair.
// It judges the manifests rather than the mirror pods, which a webhook may have patched.
func (n *node) findRepairs(ctx context.Context) error {
	for _, component := range repairable {
		if n.Pods[component] == nil && !n.HasLabel(kubeadm.ControlPlaneRole) ||
			!slices.Contains(n.job.State.Config.Components(), component) {
			continue
		}
		r, path := repair{component: component}, kubeadm.ManifestPath(component)
		files, err := n.Host.Read(ctx, 0, path)
		if err != nil {
			return err
		}
		if !files.Has(path) {
			continue
		}
		r.manifest, err = repairManifest(component, string(files[path].Data), n.job.State.Config, n.Machine)
		if err != nil {
			n.notes = append(n.notes, check.EndpointAnnotation.Warn(n.Name, path+" is left as it is: "+err.Error(),
				"if that is not intended, set the annotation in the manifest to this node's own endpoint")...)
		} else if r.manifest.changes() {
			n.repairs = append(n.repairs, r)
		}
	}
	if len(n.repairs) == 0 {
		return nil
	}
	return n.readManifests(ctx)
}

// readManifests works out the node's manifests as they will be after the repairs.
func (n *node) readManifests(ctx context.Context) error {
	files, err := n.Host.Read(ctx, 1, kubeadm.ManifestsDir)
	if err != nil {
		return err
	}
	for _, r := range n.repairs {
		files[r.manifest.name] = host.NewFile(r.manifest.name, []byte(r.manifest.after), 0)
	}
	n.repaired, err = staticpod.ParseManifests(files, n.job.State.Config.Components())
	if err != nil {
		incomplete := check.EndpointAnnotation.Block(n.Name, "its endpoint annotations need repair, but "+err.Error(),
			"put that manifest right first")
		n.obstacles, n.repairs = append(n.obstacles, incomplete...), nil
	}
	return nil
}

// repairManifest returns the edit that corrects a manifest's endpoint annotation.
// It fails where the annotation looks wrong, but the right value is not certain.
func repairManifest(
	component, text string, config kubeadm.ClusterConfiguration, machine cluster.Machine,
) (edit, error) {
	change := edit{kubeadm.ManifestPath(component), text, text}
	pod, err := staticpod.ParsePod([]byte(text))
	if err != nil {
		return change, err
	}
	verdict := kubeadm.JudgeEndpoint(component, pod)
	switch {
	case verdict.State == kubeadm.EndpointFine:
		return change, nil
	case verdict.State == kubeadm.EndpointUnderivable:
		return change, errors.New(verdict.Problem)
	case component == kubeadm.APIServer:
		if doubt := doubtAboutFlags(verdict, pod, config, machine); doubt != "" {
			return change, fmt.Errorf("%s; %s", verdict.Problem, doubt)
		}
	}
	change.after, err = configfile.SetString(text, verdict.Want, "metadata", "annotations", verdict.Key)
	return change, err
}

// doubtAboutFlags says why the API server's flags may not give the node's own endpoint, which is what kubeadm wants.
func doubtAboutFlags(
	verdict kubeadm.EndpointVerdict, pod *corev1.Pod, config kubeadm.ClusterConfiguration, machine cluster.Machine,
) string {
	sets := func(flag string) bool {
		return slices.ContainsFunc(config.APIServer.ExtraArgs, func(arg kubeadm.Arg) bool { return arg.Name == flag })
	}
	want, _ := kubeadm.ParseAPIEndpoint(verdict.Want)
	have, malformed := kubeadm.ParseAPIEndpoint(pod.Annotations[verdict.Key])
	switch {
	case sets("advertise-address") && machine.Addresses[want.Addr()] == "":
		return "extraArgs sets advertise-address to an address that is not this node's"
	case malformed != nil:
		return ""
	case have.Addr() != want.Addr() && machine.Addresses[have.Addr()] != "":
		return "the annotation's address is this node's too"
	case have.Addr() == want.Addr() && sets("secure-port"):
		return "extraArgs sets secure-port, which kubeadm leaves out of the annotation"
	}
	return ""
}
