package controlplane

import (
	"context"
	_ "embed"
	"strings"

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

// StopServing deletes the manifests of a node's API server, controller manager and scheduler, and waits for
// the API server to end. The node's kubelet must already talk to another.
func StopServing(
	ctx context.Context, client kubernetes.Interface, on *host.Host, under *guard.Guard, manifests staticpod.Manifests,
) error {
	running, err := ReadRunning(ctx, client, on.Node)
	if err != nil {
		return err
	}
	input := append(apiServerInput(manifests), running.input(componentName(kubeadm.APIServer, on.Node))...)
	var paths []string
	for _, component := range []string{kubeadm.APIServer, kubeadm.ControllerManager, kubeadm.Scheduler} {
		paths = append(paths, kubeadm.ManifestPath(component))
	}
	// Detached, since this very stream may pass through that API server.
	_, err = on.RunDetached(ctx, "stop-serving", host.Script{
		Text: processesScript + retireScript, Args: append([]string{on.Node}, under.DeleteCommand(paths...)...),
		Stdin:   []byte(strings.Join(input, "\n")),
		Timeout: shutdownDelay(manifests) + stopTimeout,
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
