package change

import (
	"context"
	"time"

	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

// AwaitHealthy waits for a node that something other than a change may have restarted: until it is Ready, with that
// version of the kubelet if one is given, a command runs there, and its components serve.
func (t Target) AwaitHealthy(ctx context.Context, limit time.Duration, kubelet string, around *ControlPlane) error {
	if err := t.AwaitReady(ctx, limit, kubelet); err != nil {
		return err
	}
	// The Node can look Ready for most of a minute after the machine has gone down.
	err := retry.For(ctx, limit, func(ctx context.Context) error {
		_, err := t.Node.Host.Command(ctx, "true")
		return err
	})
	if err != nil || len(t.Node.Manifests) == 0 {
		return err
	}
	around.Close()
	if err := controlplane.AwaitAllServing(ctx, t.Node.Host, t.Node.Manifests, limit); err != nil ||
		around.Etcd == nil {
		return err
	}
	return controlplane.AwaitEtcd(ctx, around.Etcd)
}
