package status

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

const (
	apiServerPods = kubeadm.ComponentLabel + "=" + kubeadm.APIServer + "," + kubeadm.TierLabel + "=" +
		kubeadm.ControlPlaneTier
	// A watch that has gone silent looks like one with no news, so each is replaced after a while.
	watchLifetime = 30 * time.Second
	rewatchPause  = 2 * time.Second
	listTimeout   = 15 * time.Second
)

// ErrNoEndpoints stands in for an empty list, which would leave a load balancer with no way to the cluster.
var ErrNoEndpoints = errors.New(
	"no ready API server on a Ready node has an endpoint annotation; see why with `kubectl cpjoin status`")

// Endpoint is where one API server takes requests.
type Endpoint struct {
	Node string `json:"node"`
	// Address is host:port, with an IPv6 address in brackets.
	Address string `json:"address"`
}

// Endpoints is the API servers that should get traffic.
type Endpoints struct {
	// Ready is sorted by node.
	Ready []Endpoint
	// Warnings are about ready API servers whose annotation is unusable or doubtful.
	Warnings []string
}

// ListEndpoints reads the annotations of the ready kube-apiserver mirror pods on Ready nodes.
func ListEndpoints(ctx context.Context, client kubernetes.Interface) (Endpoints, error) {
	pods, err := retry.Value(ctx, func(ctx context.Context) (*corev1.PodList, error) {
		return client.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: apiServerPods})
	})
	if err != nil {
		return Endpoints{}, fmt.Errorf("listing the API servers' pods: %w", err)
	}
	slices.SortFunc(pods.Items, func(a, b corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	var found Endpoints
	for _, pod := range pods.Items {
		mirror := pod.Annotations[corev1.MirrorPodAnnotationKey] != "" &&
			pod.Name == kubeadm.MirrorPodName(kubeadm.APIServer, pod.Spec.NodeName)
		if !mirror || !cluster.PodReady(&pod) {
			continue
		}
		node, err := kube.Get(ctx, client.CoreV1().Nodes(), pod.Spec.NodeName)
		if err != nil && !apierrors.IsNotFound(err) {
			return Endpoints{}, fmt.Errorf("reading node %s: %w", pod.Spec.NodeName, err)
		}
		if err == nil && cluster.NodeOf(node).Ready() {
			found.add(&pod)
		}
	}
	if len(found.Ready) == 0 {
		return found, ErrNoEndpoints
	}
	return found, nil
}

func (e *Endpoints) add(pod *corev1.Pod) {
	node, problem := pod.Spec.NodeName, kubeadm.JudgeEndpoint(kubeadm.APIServer, pod).Problem
	address, err := kubeadm.ParseAPIEndpoint(pod.Annotations[kubeadm.APIEndpointAnnotation])
	if err != nil {
		e.Warnings = append(e.Warnings, node+" is left out: "+problem)
		return
	}
	if problem != "" {
		e.Warnings = append(e.Warnings, node+": "+problem)
	}
	e.Ready = append(e.Ready, Endpoint{Node: node, Address: address.String()})
}

// FollowEndpoints calls seen with ListEndpoints' result at the start and whenever that may have changed,
// until seen fails or ctx ends.
func FollowEndpoints(ctx context.Context, client kubernetes.Interface, seen func(Endpoints, error) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	news := make(chan struct{}, 1)
	go announce(ctx, news, client.CoreV1().Pods(metav1.NamespaceSystem).Watch, apiServerPods)
	go announce(ctx, news, client.CoreV1().Nodes().Watch, kubeadm.ControlPlaneRole)
	for {
		listing, cancel := context.WithTimeout(ctx, listTimeout)
		endpoints, err := ListEndpoints(listing, client)
		cancel()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err := seen(endpoints, err); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-news:
		}
	}
}

// announce signals each event and each end of a watch. So for a user who may not watch, it turns into polling.
func announce(
	ctx context.Context, news chan<- struct{}, open func(context.Context, metav1.ListOptions) (watch.Interface, error),
	labels string,
) {
	signal := func() {
		select {
		case news <- struct{}{}:
		default:
		}
	}
	for ctx.Err() == nil {
		watching, cancel := context.WithTimeout(ctx, watchLifetime)
		if watcher, err := open(watching, metav1.ListOptions{LabelSelector: labels, ResourceVersion: "0"}); err == nil {
			for range watcher.ResultChan() {
				signal()
			}
			watcher.Stop()
		}
		endedEarly := watching.Err() == nil
		cancel()
		signal()
		if endedEarly {
			select {
			case <-ctx.Done():
			case <-time.After(rewatchPause):
			}
		}
	}
}
