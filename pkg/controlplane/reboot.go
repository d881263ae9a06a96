package controlplane

import (
	"context"
	_ "embed"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

//go:embed reboot.sh
var rebootScript string

// Reboot restarts a machine.
type Reboot struct {
	Client kubernetes.Interface
	Host   *host.Host
	// BootID is the boot to end. A try that arrives in a later one does nothing.
	BootID string
	// Manifests and the fields below are set only for a control-plane node.
	Manifests staticpod.Manifests
	// EndpointPods are its other static pods that serve the cluster's endpoint, such as kube-vip.
	EndpointPods []*corev1.Pod
	Refusal      Steering
}

// Start returns once the node has taken the reboot over.
func (r Reboot) Start(ctx context.Context) error {
	input := []string{"node " + r.Host.Node}
	if len(r.Manifests) > 0 {
		running, err := ReadRunning(ctx, r.Client, r.Host.Node)
		if err != nil {
			return err
		}
		window := Window{
			Node: r.Host.Node, Before: r.Manifests, After: r.Manifests, Stop: slices.Sorted(maps.Keys(r.Manifests)),
			Readers: r.EndpointPods, Running: running, Steering: r.Refusal,
		}
		input = append(input, window.stopInput()...)
	}
	_, err := r.Host.Run(ctx, host.Script{
		Name: "reboot", Text: apiServerScript + leaseScript + stopScript + rebootScript, Args: []string{r.BootID},
		Stdin: []byte(strings.Join(input, "\n")),
	})
	return err
}
