package controlplane

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

var (
	//go:embed retire.sh
	retireScript string
	//go:embed ended.sh
	endedScript string
)

const (
	// withdrawalDelay is how long a balancer may take to let go of a server whose /readyz fails.
	withdrawalDelay = time.Minute
	// replacementLimit is how long the API server that replaces another may take to become ready.
	replacementLimit = 90 * time.Second
)

// Retirement stops the API server of a node whose kubelet already talks to another, and keeps running.
type Retirement struct {
	Client kubernetes.Interface
	Host   *host.Host
	// Guard protects the manifests.
	Guard *guard.Guard
	// Running are the node's manifests now.
	Running staticpod.Manifests
	// Endpoint is the controlPlaneEndpoint, and Servers the number of API servers, this one included.
	Endpoint string
	Servers  int
}

// HasShutdownDelay reports an API server that warns balancers by itself before it stops.
func HasShutdownDelay(running staticpod.Manifests) bool { return shutdownDelay(running) > 0 }

// WithShutdownDelay returns the manifest of an API server that fails /readyz for a while before it stops, and serves
// meanwhile. It is nil for one that is started by a wrapper, which would not pass the flag on.
func WithShutdownDelay(running staticpod.Manifests) *corev1.Pod {
	pod := running[kubeadm.APIServer].DeepCopy()
	if _, direct := commandSum(kubeadm.APIServer, pod); !direct {
		return nil
	}
	container := kubeadm.ComponentContainer(pod, kubeadm.APIServer)
	container.Args = append(container.Args, "--shutdown-delay-duration="+withdrawalDelay.String())
	pod.Spec.TerminationGracePeriodSeconds = new(int64((withdrawalDelay + 30*time.Second).Seconds()))
	return pod
}

// Replace restarts the API server on another manifest, and gives that one time to become ready.
// It need not: the node is leaving, perhaps because its API server no longer starts.
func (r Retirement) Replace(ctx context.Context, steering Steering, manifest []byte) error {
	path := kubeadm.ManifestPath(kubeadm.APIServer)
	next, err := staticpod.ParsePod(manifest)
	if err != nil {
		return err
	}
	staged, err := r.Guard.Stage(ctx, host.NewFile(path, manifest, 0o600))
	if err != nil {
		return err
	}
	if err := r.run(ctx, steering, r.Guard.ReplaceCommand(staged[path], path)); err != nil {
		return err
	}
	_ = AwaitAllServing(ctx, r.Host, staticpod.Manifests{kubeadm.APIServer: next}, replacementLimit)
	return FinishSteering(ctx, r.Host)
}

// StopServing deletes the manifests of the API server, controller manager and scheduler, and waits for the API server
// to end. One with a shutdown delay ends as soon as the endpoint has let go of it, and no client is busy with it.
func (r Retirement) StopServing(ctx context.Context, refusal Steering) error {
	var paths []string
	for _, component := range []string{kubeadm.APIServer, kubeadm.ControllerManager, kubeadm.Scheduler} {
		paths = append(paths, kubeadm.ManifestPath(component))
	}
	// Nothing on the node needs this server any more, and no other will follow it.
	refusal.Direct, refusal.probe = nil, ""
	return r.run(ctx, refusal, r.Guard.DeleteCommand(paths...))
}

func (r Retirement) run(ctx context.Context, steering Steering, command []string) error {
	running, err := ReadRunning(ctx, r.Client, r.Host.Node)
	if err != nil {
		return err
	}
	timeout := shutdownDelay(r.Running) + stopTimeout
	input := slices.Concat(steering.stopInput(r.Running, timeout+replacementLimit),
		running.input(componentName(kubeadm.APIServer, r.Host.Node)), []string{
			"probe-endpoint " + probeWords("https://"+r.Endpoint+readyPath),
			fmt.Sprint("endpoint-tries ", triesPerServer*r.Servers),
		})
	// Detached, since this very stream may pass through that API server.
	_, err = r.Host.RunDetached(ctx, "stop-serving", host.Script{
		Text: apiServerScript + retireScript, Args: append([]string{r.Host.Node}, command...),
		Stdin: []byte(strings.Join(input, "\n")), Timeout: timeout,
	})
	return err
}

// AwaitEnded is StaticPod.AwaitGone for a component that has no mirror pod to watch. It is slower.
func AwaitEnded(ctx context.Context, on *host.Host, component string) error {
	_, err := on.Run(ctx, host.Script{
		Name: "await-end", Text: processesScript + endedScript, Args: []string{on.Node, component},
		Timeout: stopTimeout, Waits: true,
	})
	return err
}
