package upgrade

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"time"

	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

// A hook may have rebooted the node, and returned at once.
const rebootTimeout = 15 * time.Minute

// hookStep runs the user's command, and then waits for the node to be well again with that kubelet.
func (u *nodeUpgrade) hookStep(flag, command, kubelet string) operation.Step {
	return u.step("run the "+flag+" command", func(ctx context.Context) error {
		shell := exec.CommandContext(ctx, "sh", "-c", command)
		if runtime.GOOS == "windows" {
			shell = exec.CommandContext(ctx, "cmd", "/C", command)
		}
		shell.Env = append(os.Environ(), "CPJOIN_NODE="+u.Name, "CPJOIN_ROLE="+u.role(),
			"CPJOIN_VERSION="+u.to.version)
		shell.Stdout, shell.Stderr, shell.WaitDelay = u.job.options.HookOutput, u.job.options.HookOutput, time.Second
		if err := shell.Run(); err != nil {
			return fmt.Errorf("it failed: %w", err)
		}
		if err := u.job.Target(u.Node).AwaitReady(ctx, rebootTimeout, kubelet); err != nil {
			return err
		}
		// The Node can look Ready for most of a minute after the machine has gone down.
		err := retry.For(ctx, rebootTimeout, func(ctx context.Context) error {
			_, err := u.Host.Command(ctx, "true")
			return err
		})
		if err != nil {
			return err
		}
		u.job.ControlPlane.Close()
		return controlplane.AwaitAllServing(ctx, u.Host, u.Manifests, u.job.options.Config.timeout(componentTimeout))
	})
}
