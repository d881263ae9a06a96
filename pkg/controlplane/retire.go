package controlplane

import (
	"context"
	_ "embed"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

//go:embed retire.sh
var retireScript string

// StopServing deletes the manifests of a node's API server, controller manager and scheduler, and waits for
// the API server to end. The node's kubelet must already talk to another.
func StopServing(ctx context.Context, on *host.Host, running Manifests) error {
	args := []string{on.Node}
	for _, component := range []string{kubeadm.APIServer, kubeadm.ControllerManager, kubeadm.Scheduler} {
		args = append(args, kubeadm.ManifestPath(component))
	}
	// Detached, since this very stream may pass through that API server.
	_, err := on.RunDetached(ctx, "stop-serving", host.Script{
		Text: processesScript + retireScript, Args: args, Stdin: []byte(strings.Join(apiServerInput(running), "\n")),
		Timeout: shutdownDelay(running) + stopTimeout,
	})
	return err
}
