// Package host reaches a node through a short-lived privileged pod: it runs commands, reads and writes
// files, and dials addresses as the node would.
package host

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/cpjoin/cpjoin/pkg/retry"
)

const readOnlyRunTime = 5 * time.Minute

// Options says what the helper pods look like.
type Options struct {
	Namespace string
	// Image replaces the cluster's pause image. Unless it too is a pause image, it must hold nsenter.
	Image string
	// Lifetime is how long a pod lasts if nobody deletes it.
	Lifetime time.Duration
	// ReadOnly marks the pods of a run that holds no lock, so that another run's Sweep spares them.
	ReadOnly bool
	// Exec, if set, takes the place of the API server's pods/exec, and is called once for each script.
	Exec Exec
}

// Pool owns one run's helper pods.
type Pool struct {
	client  kubernetes.Interface
	config  *rest.Config
	options Options
	run     string

	mutex     sync.Mutex
	pods      map[string]bool
	tries     map[string]*tries
	turns     map[string]*sync.RWMutex
	holdsLock bool
}

// NewPool returns an empty pool, which creates nothing until Open is called.
func NewPool(client kubernetes.Interface, config *rest.Config, options Options) *Pool {
	return &Pool{
		client: client, config: config, options: options, run: rand.String(8),
		pods: map[string]bool{}, tries: map[string]*tries{}, turns: map[string]*sync.RWMutex{},
	}
}

// Namespace is where the helper pods run.
func (p *Pool) Namespace() string { return p.options.Namespace }

// Open starts a helper pod on the node, from pauseImage unless the options name another.
// A *StartError says why the pod cannot run.
func (p *Pool) Open(ctx context.Context, node *corev1.Node, pauseImage string) (*Host, error) {
	host := &Host{
		Node: node.Name, pool: p, mounts: toolDirectories(node.Status.NodeInfo.Architecture), pauseImage: pauseImage,
		tries: p.triesOn(node),
	}
	host.stream = host.exec
	if p.options.Exec == nil {
		host.shells = &shells{}
	}
	err := host.start(ctx, underPressure(node))
	if err != nil && host.widenMounts(err) && host.start(ctx, underPressure(node)) == nil {
		err = nil
	}
	if err != nil {
		return nil, err
	}
	return host, nil
}

// Sweep deletes the helper pods of runs that died, in whatever namespace the user may. Only the holder of
// the lock may call it. Pods of read-only runs are left while they may be in use. A kubelet takes a while to
// end a deleted pod's scripts, so from here on the first script on each node ends them itself.
func (p *Pool) Sweep(ctx context.Context) error {
	p.mutex.Lock()
	p.holdsLock = true
	p.mutex.Unlock()
	pods, err := p.othersPods(ctx, metav1.NamespaceAll)
	if apierrors.IsForbidden(err) {
		pods, err = p.othersPods(ctx, p.options.Namespace)
	}
	if err != nil {
		return fmt.Errorf("looking for leftover helper pods: %w", err)
	}
	var failures []error
	for _, pod := range pods.Items {
		if pod.Labels[readOnlyLabel] != "" && time.Since(pod.CreationTimestamp.Time) < readOnlyRunTime {
			continue
		}
		if err := p.delete(ctx, pod.Namespace, pod.Name); !apierrors.IsForbidden(err) {
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

func (p *Pool) othersPods(ctx context.Context, namespace string) (*corev1.PodList, error) {
	return retry.Value(ctx, func(ctx context.Context) (*corev1.PodList, error) {
		// From the API server's cache, so that a large cluster's pods are not all read from etcd.
		return p.client.CoreV1().Pods(namespace).List(ctx,
			metav1.ListOptions{LabelSelector: RunLabel + "," + RunLabel + "!=" + p.run, ResourceVersion: "0"})
	})
}

// Close deletes every pod that the pool made.
func (p *Pool) Close(ctx context.Context) error {
	p.mutex.Lock()
	pods := p.pods
	p.pods = map[string]bool{}
	p.mutex.Unlock()
	failures := make(chan error, len(pods))
	for name := range pods {
		go func() { failures <- p.delete(ctx, p.options.Namespace, name) }()
	}
	var all error
	for range pods {
		all = errors.Join(all, <-failures)
	}
	return all
}

// create creates a pod from a template, and returns its name.
// It names the pod itself, so that a retry after a lost answer makes no second one.
func (p *Pool) create(ctx context.Context, template *corev1.Pod) (string, error) {
	pod := template.DeepCopy()
	pod.Name, pod.GenerateName = pod.GenerateName+rand.String(8), ""
	p.mutex.Lock()
	p.pods[pod.Name] = true
	p.mutex.Unlock()
	err := retry.Call(ctx, func(ctx context.Context) error {
		// An interrupt must not leave the request in flight: the pod could appear after Close.
		request, cancel := context.WithTimeout(context.WithoutCancel(ctx), 15*time.Second)
		defer cancel()
		_, err := p.client.CoreV1().Pods(p.options.Namespace).Create(request, pod, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			return nil
		}
		return err
	})
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsNotFound(err) {
		return "", &StartError{Node: pod.Spec.NodeName, Reason: Refused, Detail: err.Error()}
	}
	return pod.Name, err
}

func (p *Pool) delete(ctx context.Context, namespace, name string) error {
	err := retry.Call(ctx, func(ctx context.Context) error {
		return p.client.CoreV1().Pods(namespace).Delete(ctx, name, *metav1.NewDeleteOptions(0))
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting helper pod %s/%s: %w", namespace, name, err)
	}
	return nil
}
