package change

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

const (
	kubeletTimeout = time.Minute
	requestTimeout = 10 * time.Second
	// A kubelet can serve for a moment, and only then fail to start its container manager.
	kubeletSettleTime = 4 * time.Second
	// A restarted kubelet calls its pods unready until it has probed them, which it does within their period.
	probesPatience = 30 * time.Second
)

// A kubelet syncs its first pod only once its container manager has started.
var hasSyncedPod = regexp.MustCompile(`(?m)^kubelet_pod_worker_start_duration_seconds_count [1-9]`)

// seeKubeletStart restarts the kubelet on its old files before any static pod stops. Static pods outlive a dead
// kubelet, so one that fails where no rehearsal could see it costs the node, and not the control plane.
func (c *Change) seeKubeletStart(ctx context.Context) error {
	if c.Kubelet == nil || c.oldKubeletFails || !c.oldKubeletIsInstalled() {
		return nil
	}
	// This run's last change has just shown it, on the very files that are there now.
	if c.After != nil && c.After.Kubelet != nil && c.After.state == Kept {
		return nil
	}
	before, err := c.readyWorkloads(ctx)
	if err != nil {
		return err
	}
	err = c.restartKubelet(ctx)
	if err == nil {
		err = c.verifyKubelet(ctx, "")
	}
	if err != nil {
		return fmt.Errorf("the kubelet did not come back from a restart on its own, unchanged files, "+
			"so its static pods were left running; "+
			"see `journalctl -u kubelet` there: %w", c.preferReport(ctx, err))
	}
	c.reconnectEtcd()
	// Until then they are out of their Services, and would stay out for the whole window.
	// One that stays unready is not our doing.
	_ = retry.For(ctx, probesPatience, func(ctx context.Context) error {
		now, err := c.readyWorkloads(ctx)
		if err == nil && slices.ContainsFunc(before, func(uid types.UID) bool { return !slices.Contains(now, uid) }) {
			return errors.New("a pod is not ready again")
		}
		return err
	})
	return ctx.Err()
}

// readyWorkloads lists the node's ready pods that have a readiness probe, and are no static pods.
func (c *Change) readyWorkloads(ctx context.Context) ([]types.UID, error) {
	pods, err := cluster.KubeletPods(ctx, c.Session.Client, c.Node.Name)
	var ready []types.UID
	for _, pod := range pods {
		probed := slices.ContainsFunc(pod.Spec.Containers, func(container corev1.Container) bool {
			return container.ReadinessProbe != nil
		})
		if probed && pod.Annotations["kubernetes.io/config.source"] == "api" && cluster.PodReady(&pod) {
			ready = append(ready, pod.UID)
		}
	}
	return ready, err
}

// verifyKubelet sees that the restarted kubelet is healthy, stays up, and is in touch with its API server as this Node.
func (c *Change) verifyKubelet(ctx context.Context, version string) error {
	group, checking := errgroup.WithContext(ctx)
	group.Go(func() error { return c.AwaitHeartbeat(checking, c.restarted) })
	group.Go(func() error { return c.awaitKubelet(checking) })
	group.Go(func() error { return c.awaitSettled(checking) })
	if err := group.Wait(); err != nil {
		return err
	}
	return c.AwaitReady(ctx, c.limit(), version)
}

// awaitSettled returns once the kubelet has started its container manager,
// or has outlived the time in which that fails.
// A window has seen to that itself.
func (c *Change) awaitSettled(ctx context.Context) error {
	if c.opened {
		return nil
	}
	settling, cancel := context.WithDeadline(ctx, c.seenRunning.Add(retry.Stretch(ctx, kubeletSettleTime)))
	defer cancel()
	unseen := retry.Poll(settling, func(ctx context.Context) error {
		metrics, err := cluster.KubeletMetrics(ctx, c.Session.Client, c.Node.Name)
		if err == nil && !hasSyncedPod.Match(metrics) {
			return errors.New("the kubelet has not started on its pods yet")
		}
		return err
	})
	if unseen == nil {
		return nil
	}
	return cmp.Or(ctx.Err(), c.Guard.KubeletStillRuns(ctx))
}

// awaitKubelet polls the kubelet's healthz at the address that it really uses. Port 0 turns that off.
func (t Target) awaitKubelet(ctx context.Context) error {
	ctx, cancel := retry.Within(ctx, kubeletTimeout)
	defer cancel()
	settings, err := cluster.ReadKubeletSettings(ctx, t.Session.Client, t.Node.Name)
	url, serves := kubeletHealthURL(settings)
	if err != nil || !serves {
		return err
	}
	if err := controlplane.AwaitOK(ctx, t.Node.Host, "the kubelet", url); err != nil {
		return fmt.Errorf("the kubelet is not healthy: %w", err)
	}
	return nil
}

func kubeletHealthURL(settings cluster.KubeletSettings) (url string, serves bool) {
	address := net.JoinHostPort(controlplane.Dialable(settings.HealthzBindAddress), strconv.Itoa(settings.HealthzPort))
	return "http://" + address + "/healthz", settings.HealthzPort != 0
}

// AwaitHeartbeat waits for the kubelet to renew its lease after a time by the node's own clock.
func (t Target) AwaitHeartbeat(ctx context.Context, since time.Time) error {
	return retry.For(ctx, kubeletTimeout, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		lease, err := t.Session.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, t.Node.Name,
			metav1.GetOptions{})
		if err == nil && (lease.Spec.RenewTime == nil || lease.Spec.RenewTime.Time.Before(since)) {
			return errors.New("the restarted kubelet has not renewed its lease, so it does not reach its API server")
		}
		return err
	})
}

// AwaitReady waits until the Node is Ready, and reports that version of the kubelet if one is given.
func (t Target) AwaitReady(ctx context.Context, limit time.Duration, version string) error {
	return retry.For(ctx, limit, func(ctx context.Context) error {
		current, err := kube.Get(ctx, t.Session.Client.CoreV1().Nodes(), t.Node.Name)
		switch {
		case err != nil:
			return err
		case version != "" && current.Status.NodeInfo.KubeletVersion != version:
			return fmt.Errorf("the Node reports kubelet %s, not %s", current.Status.NodeInfo.KubeletVersion, version)
		case !cluster.NodeOf(current).Ready():
			return errors.New("the Node is not Ready")
		}
		return nil
	})
}
