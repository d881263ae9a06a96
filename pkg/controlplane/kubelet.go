package controlplane

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/cpjoin/cpjoin/internal/retry"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/host"
)

const (
	kubeletTimeout = time.Minute
	// A kubelet can serve for a moment, and only then fail to start its container manager.
	kubeletSettleTime = 4 * time.Second
)

// Kubelet is a node's kubelet, changed under a guard that the caller has armed.
type Kubelet struct {
	Client kubernetes.Interface
	Host   *host.Host
	Guard  *guard.Guard
}

// Restart restarts the kubelet, and waits until it is healthy and in touch with its API server.
func (k Kubelet) Restart(ctx context.Context) error { return k.restart(ctx, k.AwaitHealthy) }

// Reconnect is Restart for a caller that checks the health later.
func (k Kubelet) Reconnect(ctx context.Context) error {
	return k.restart(ctx, func(context.Context) error { return nil })
}

func (k Kubelet) restart(ctx context.Context, check func(context.Context) error) error {
	restarted, err := k.Guard.RestartKubelet(ctx)
	if err != nil {
		return err
	}
	group, checking := errgroup.WithContext(ctx)
	group.Go(func() error { return k.AwaitHeartbeat(checking, restarted) })
	group.Go(func() error { return check(checking) })
	if err = group.Wait(); err != nil {
		// If the node has put itself back, its report says more.
		if fired := k.Guard.KubeletStillRuns(ctx); errors.Is(fired, guard.ErrFired) {
			return fired
		}
	}
	return err
}

// RestartOnNewConfig is Restart, and then a pause to see that the kubelet stays up.
func (k Kubelet) RestartOnNewConfig(ctx context.Context) error {
	if err := k.Restart(ctx); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(kubeletSettleTime):
		return k.Guard.KubeletStillRuns(ctx)
	}
}

// AwaitHealthy polls the kubelet's healthz at the address that it really uses. Port 0 turns that off.
func (k Kubelet) AwaitHealthy(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, kubeletTimeout)
	defer cancel()
	settings, err := cluster.ReadKubeletSettings(ctx, k.Client, k.Host.Node)
	if err != nil {
		return err
	}
	if url, serves := kubeletHealthURL(settings); serves {
		if err := awaitOK(ctx, k.Host, url); err != nil {
			return fmt.Errorf("the kubelet is not healthy: %w", err)
		}
	}
	return nil
}

func kubeletHealthURL(settings cluster.KubeletSettings) (string, bool) {
	address := settings.HealthzBindAddress
	// Go serves both families on either wildcard.
	if parsed, err := netip.ParseAddr(address); address == "" || err == nil && parsed.IsUnspecified() {
		address = "127.0.0.1"
	}
	return "http://" + net.JoinHostPort(address, strconv.Itoa(settings.HealthzPort)) + "/healthz", settings.HealthzPort != 0
}

// AwaitHeartbeat waits for the kubelet to renew its lease after a time by the node's own clock.
func (k Kubelet) AwaitHeartbeat(ctx context.Context, since time.Time) error {
	return retry.For(ctx, kubeletTimeout, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		lease, err := k.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, k.Host.Node, metav1.GetOptions{})
		if err == nil && (lease.Spec.RenewTime == nil || lease.Spec.RenewTime.Time.Before(since)) {
			return errors.New("the restarted kubelet has not renewed its lease, so it does not reach its API server")
		}
		return err
	})
}

// WithServer returns the kubeconfig with its current cluster at another URL. If it is there already, the bytes are the same.
func WithServer(kubeconfig []byte, server string) ([]byte, error) {
	config, err := clientcmd.Load(kubeconfig)
	if err != nil {
		// The parser's message could quote a key.
		return nil, errors.New("it is not a valid kubeconfig")
	}
	current := config.Contexts[config.CurrentContext]
	if current == nil || config.Clusters[current.Cluster] == nil {
		return nil, errors.New("its current-context names no cluster")
	}
	if config.Clusters[current.Cluster].Server == server {
		return kubeconfig, nil
	}
	config.Clusters[current.Cluster].Server = server
	return clientcmd.Write(*config)
}
