package controlplane

import (
	"cmp"
	"context"
	_ "embed"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/host"
)

//go:embed restart_containers.sh
var restartContainersScript string

const restartTimeout = 3 * time.Minute

// RestartContainers has the pod mount and read its files anew, without a change to its manifest.
func (p StaticPod) RestartContainers(ctx context.Context) error {
	// Detached, since the pod may hold the address through which we talk.
	_, err := p.Host.RunDetached(ctx, "restart-containers", host.Script{
		Text: processesScript + restartContainersScript, Timeout: restartTimeout,
		Args: []string{p.mirrorName() + "_" + cmp.Or(p.Manifest.Namespace, metav1.NamespaceDefault)},
	})
	return err
}
