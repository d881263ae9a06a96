package controlplane

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/internal/retry"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const probeTimeout = 10 * time.Second

// AwaitHealthy waits until the pod answers its own probe. It asks the component directly, since the
// kubelet's first probe comes 10 to 20 s after the start.
func (p StaticPod) AwaitHealthy(ctx context.Context) error {
	return p.AwaitHealthyAfter(ctx, func() error { return nil })
}

// AwaitHealthyAfter is AwaitHealthy, and calls answering once on the way: at the pod's first answer, good or bad.
func (p StaticPod) AwaitHealthyAfter(ctx context.Context, answering func() error) error {
	return p.Supervise(ctx, func(ctx context.Context) error {
		if url, found := probeURL(p.Manifest); found {
			return pollURL(ctx, p.Host, url, sync.OnceValue(answering))
		}
		if err := answering(); err != nil {
			return err
		}
		return p.awaitMirror(ctx, func(pod *corev1.Pod) (bool, error) { return pod != nil && cluster.PodReady(pod), nil })
	})
}

// AwaitServing waits until a component answers its own probe. One whose probe cannot be made from outside passes.
func AwaitServing(ctx context.Context, on *host.Host, manifest *corev1.Pod) error {
	if url, found := probeURL(manifest); found {
		return awaitOK(ctx, on, url)
	}
	return nil
}

// probeURL gives the strictest of the pod's probes, if that is plain HTTP to a known address.
func probeURL(pod *corev1.Pod) (string, bool) {
	container := kubeadm.ComponentContainer(pod, pod.Name)
	probe := cmp.Or(container.ReadinessProbe, container.StartupProbe, container.LivenessProbe)
	if probe == nil || probe.HTTPGet == nil || probe.HTTPGet.Host == "" || len(probe.HTTPGet.HTTPHeaders) > 0 {
		return "", false
	}
	get := probe.HTTPGet
	port := get.Port.IntValue()
	for _, named := range container.Ports {
		if named.Name == get.Port.String() {
			port = int(named.ContainerPort)
		}
	}
	scheme := strings.ToLower(string(cmp.Or(get.Scheme, corev1.URISchemeHTTP)))
	return scheme + "://" + net.JoinHostPort(get.Host, strconv.Itoa(port)) + "/" + strings.TrimPrefix(get.Path, "/"), port != 0
}

// awaitOK polls a health URL from the node.
func awaitOK(ctx context.Context, from *host.Host, url string) error {
	return pollURL(ctx, from, url, func() error { return nil })
}

func pollURL(ctx context.Context, from *host.Host, url string, answered func() error) error {
	transport := &http.Transport{
		DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, probeTimeout)
			defer cancel()
			return from.DialStarting(ctx, address)
		},
		// As for the kubelet's probes: some components sign their own certificates, and no credential is sent.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
	}
	defer transport.CloseIdleConnections()
	client := &http.Client{Transport: transport, Timeout: probeTimeout}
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
		_, err = io.Copy(io.Discard, response.Body)
		if err := answered(); err != nil {
			return retry.Permanent(err)
		}
		if response.StatusCode != http.StatusOK {
			return errors.Join(err, fmt.Errorf("%s answers %s", url, response.Status))
		}
		return nil
	})
}
