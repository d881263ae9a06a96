package controlplane

import (
	"context"
	_ "embed"
	"strconv"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/host"
)

//go:embed restart_containers.sh
var restartContainersScript string

const restartTimeout = 3 * time.Minute

// RestartContainers has the pod mount and read its files anew, without a change to its manifest.
func (p StaticPod) RestartContainers(ctx context.Context) error {
	running, err := ReadRunning(ctx, p.Client, p.Host.Node)
	if err != nil {
		return err
	}
	name := fullName(p.Manifest, p.Host.Node)
	// Detached, since the pod may hold the address through which we talk.
	_, err = p.Host.RunDetached(ctx, "restart-containers", host.Script{
		Text: processesScript + restartContainersScript, Timeout: restartTimeout,
		Args:  []string{name, strconv.Itoa(running[name].Containers)},
		Stdin: []byte(strings.Join(running.input(name), "\n")),
	})
	return err
}
