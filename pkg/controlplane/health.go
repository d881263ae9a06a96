package controlplane

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/activity"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/outage"
	"github.com/cpjoin/cpjoin/pkg/retry"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

const (
	probeTimeout  = 10 * time.Second
	longestAnswer = 1 << 20
)

// complaint is the first check that a health endpoint lists as failed, or else the status of its answer.
func complaint(status string, body []byte) string {
	if failed := outage.FailedChecks(string(body)); len(failed) > 0 {
		return failed[0] + " failed"
	}
	return status
}

// AwaitHealthy waits until the pod answers its own probe. It asks the component directly, since the
// kubelet's first probe comes 10 to 20 s after the start.
func (p StaticPod) AwaitHealthy(ctx context.Context) error {
	return p.AwaitHealthyAfter(ctx, func() error { return nil })
}

// AwaitHealthyAfter is AwaitHealthy, and calls answering once on the way: at the pod's first answer, good or bad.
func (p StaticPod) AwaitHealthyAfter(ctx context.Context, answering func() error) error {
	return p.Supervise(ctx, func(ctx context.Context) error {
		if url, found := probeURL(p.Manifest); found {
			return pollURL(ctx, p.Host, p.Manifest.Name, url, sync.OnceValue(answering))
		}
		if err := answering(); err != nil {
			return err
		}
		return p.awaitMirror(ctx, func(pod *corev1.Pod) (bool, error) {
			return pod != nil && cluster.PodReady(pod), nil
		})
	})
}

// AwaitServing waits until a component says that it is healthy, whatever its probe looks like.
func AwaitServing(ctx context.Context, on *host.Host, manifest *corev1.Pod) error {
	if url, found := probeURL(manifest); found {
		return AwaitOK(ctx, on, manifest.Name, url)
	}
	url, found := HealthURL(manifest)
	switch {
	case !found:
		// An etcd that serves its health to no one without a certificate is asked by its own client.
		return nil
	case manifest.Name == kubeadm.APIServer:
		return awaitAsAdmin(ctx, on, url)
	}
	return AwaitOK(ctx, on, manifest.Name, url)
}

// AwaitAllServing is AwaitServing for each of a node's components.
func AwaitAllServing(ctx context.Context, on *host.Host, manifests staticpod.Manifests, limit time.Duration) error {
	ctx, cancel := retry.Within(ctx, limit)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	for _, pod := range manifests {
		group.Go(func() error { return AwaitServing(ctx, on, pod) })
	}
	return group.Wait()
}

// awaitAsAdmin waits until an API server is ready, asking with the node's admin.conf.
// It is for an API server whose probe has been changed, as is done where it answers no anonymous request.
func awaitAsAdmin(ctx context.Context, on *host.Host, url string) error {
	return retry.Until(ctx, func(ctx context.Context) error {
		_, err := on.Command(ctx, "kubectl", "--kubeconfig", kubeadm.AdminKubeconfig, "--request-timeout=10s",
			"--insecure-skip-tls-verify",
			"--server", strings.TrimSuffix(url, readyPath), "get", "--raw", readyPath)
		return err
	})
}

// AwaitOK polls a component's health URL from the node.
func AwaitOK(ctx context.Context, from *host.Host, component, url string) error {
	return pollURL(ctx, from, component, url, func() error { return nil })
}

func pollURL(ctx context.Context, from *host.Host, component, url string, answered func() error) error {
	wait := activity.Wait(ctx, component+" does not answer yet")
	defer wait.End()
	transport := &http.Transport{
		DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
			ctx, cancel := retry.Within(ctx, probeTimeout)
			defer cancel()
			return from.DialStarting(ctx, address)
		},
		// As for the kubelet's probes: some components sign their own certificates, and no credential is sent.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
	}
	defer transport.CloseIdleConnections()
	client := &http.Client{Transport: transport, Timeout: retry.Stretch(ctx, probeTimeout)}
	return retry.Poll(ctx, func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return retry.Permanent(err)
		}
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		// Reading the body lets the connection, which is an exec, be used again.
		body, err := io.ReadAll(io.LimitReader(response.Body, longestAnswer))
		if err := answered(); err != nil {
			return retry.Permanent(err)
		}
		if response.StatusCode != http.StatusOK {
			wait.Say(component + ": " + request.URL.Path + " says " + complaint(response.Status, body))
			return errors.Join(err, fmt.Errorf("%s answers %s", url, response.Status))
		}
		return nil
	})
}
