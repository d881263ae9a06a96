package change

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// Arm backs up the change's files and those others, and starts the guard's timer. Apply does that itself;
// Arm is for a verb that first does work of its own under the same guard.
func (c *Change) Arm(ctx context.Context, others ...string) error {
	if err := c.requireChecked(ctx); err != nil {
		return err
	}
	paths := slices.Concat(c.paths(), others)
	if c.Pods != nil && c.Pods.RaisesEtcd {
		paths = slices.DeleteFunc(paths, func(path string) bool { return path == kubeadm.ManifestPath(etcdMember) })
	}
	if err := c.Guard.Arm(ctx, paths...); err != nil {
		return err
	}
	c.armed = true
	return nil
}

// Apply makes the change. One that runs in a window has then only begun, and Await must follow.
func (c *Change) Apply(ctx context.Context) error {
	if c.restarts(apiServer) {
		if err := c.Pods.ControlPlane.AwaitLastOneBack(ctx); err != nil {
			return err
		}
	}
	if !c.armed {
		if err := c.Arm(ctx); err != nil {
			return err
		}
	}
	if err := c.seeUnchanged(ctx); err != nil {
		return err
	}
	if c.inWindow() {
		return c.openWindow(ctx)
	}
	if err := c.enter(ctx, Unfinished); err != nil {
		return err
	}
	write := c.Guard.Write
	if c.Kubelet != nil {
		write = c.Guard.WriteForKubelet
	}
	if len(c.Write) > 0 {
		if err := write(ctx, c.Write...); err != nil {
			return err
		}
	}
	if c.Kubelet == nil {
		return nil
	}
	return c.restartKubelet(ctx)
}

// seeUnchanged refuses to replace what someone has edited since the plan was shown.
func (c *Change) seeUnchanged(ctx context.Context) error {
	paths := slices.Sorted(maps.Keys(c.Expect))
	files, err := c.Node.Host.Read(ctx, 0, paths...)
	if err != nil {
		return err
	}
	for _, path := range paths {
		if !bytes.Equal(files[path].Data, c.Expect[path]) {
			return kube.ChangedMeanwhile(path)
		}
	}
	return nil
}

func (c *Change) restartKubelet(ctx context.Context) (err error) {
	c.restarted, err = c.Guard.RestartKubelet(ctx)
	c.seenRunning = time.Now()
	return err
}

func (c *Change) openWindow(ctx context.Context) error {
	sources, err := c.Guard.Stage(ctx, c.Write...)
	if err != nil {
		return err
	}
	maps.Copy(sources, c.Staged)
	window := c.window(sources)
	if c.Pods != nil {
		if err := c.MakeReplaySafe(ctx, c.Pods.ControlPlane, c.Pods.Before, c.Pods.restarted()); err != nil {
			return err
		}
		window.Steering, err = c.tryOut(ctx)
		if err != nil {
			return err
		}
		window.Running, err = controlplane.ReadRunning(ctx, c.Session.Client, c.Node.Name)
		if err != nil {
			return err
		}
		// Last, since the way to the node may have been cut for minutes.
		if err := c.Pods.ControlPlane.AwaitPeersReady(ctx, c.Node.Name, c.Pods.Restart); err != nil {
			return err
		}
	}
	c.opened = true
	if err := c.enter(ctx, Unfinished); err != nil {
		return err
	}
	return c.Guard.Start(ctx, window.Job())
}

// tryOut shows, with everything still running, that the node can forward, and that its kubelet starts.
func (c *Change) tryOut(ctx context.Context) (steering controlplane.Steering, err error) {
	if !c.restarts(apiServer) {
		return steering, c.seeKubeletStart(ctx)
	}
	around := c.Pods.ControlPlane
	err = await.All(ctx, func(ctx context.Context) error { return around.noteEndpoint(ctx, c.Node.Name) },
		func(ctx context.Context) (err error) {
			if steering, err = c.chooseSteering(ctx); err != nil {
				return err
			}
			return c.seeKubeletStart(ctx)
		})
	if err == nil {
		around.noteRestart(c.Node.Name)
	}
	return steering, err
}

// limit gives a component at least as long as the kubelet does, since that is what the cluster was set up with.
func (c *Change) limit() time.Duration {
	limit := cmp.Or(c.Limit, defaultLimit)
	if c.Pods != nil {
		return max(limit, c.Pods.After.LongestStartup())
	}
	return limit
}

func (c *Change) window(sources map[string]string) controlplane.Window {
	window := controlplane.Window{
		Node: c.Node.Name, Files: sources, Expected: maps.Clone(c.Expect), Limit: c.limit(),
		KeepKubelet: c.Kubelet == nil,
	}
	maps.DeleteFunc(window.Expected, func(_ string, content []byte) bool { return len(content) == 0 })
	if pods := c.Pods; pods != nil {
		window.Before, window.After, window.Stop, window.Readers = pods.Before, pods.After, pods.Restart, pods.Readers
		window.Meanwhile = pods.Meanwhile
		window.Endpoint, window.Kubectl, window.RaisesEtcd = pods.Endpoint, c.kubectl(), pods.RaisesEtcd
	}
	return window
}

// Await waits for the node's own verdict on its window. If that is bad, the node has put itself back.
func (c *Change) Await(ctx context.Context) error {
	if !c.inWindow() {
		return nil
	}
	output, err := c.Guard.Await(ctx, c.window(nil).Job().Limit)
	c.restarted, c.ready = controlplane.WindowTimes(output)
	c.reconnectEtcd()
	return err
}

// reconnectEtcd drops connections that a restart has cut, which would otherwise wait out their back-off.
func (c *Change) reconnectEtcd() {
	if c.Pods != nil && c.Kubelet != nil {
		c.Pods.ControlPlane.Close()
	}
}
