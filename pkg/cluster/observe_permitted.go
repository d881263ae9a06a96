package cluster

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

// Denied says which parts of a State the user may not read.
type Denied struct{ Version, Config, ClusterInfo, Nodes, Pods bool }

// ObservePermitted is Observe for a user who may read only part of it. A Node that is denied has only its name.
func ObservePermitted(ctx context.Context, client kubernetes.Interface) (*State, Denied, error) {
	var (
		state  = &State{Nodes: map[string]*Node{}}
		denied Denied
		pods   []corev1.Pod
	)
	group, reading := errgroup.WithContext(ctx)
	group.Go(func() error { return unlessDenied(state.readVersion(reading, client), &denied.Version) })
	group.Go(func() error { return unlessDenied(state.readConfig(reading, client), &denied.Config) })
	group.Go(func() error { return unlessDenied(state.readClusterInfo(reading, client), &denied.ClusterInfo) })
	group.Go(func() error { return unlessDenied(state.readLabelledNodes(reading, client), &denied.Nodes) })
	group.Go(func() error { return state.readBalancer(reading, client) })
	group.Go(func() (err error) {
		pods, err = mirrorPods(reading, client)
		return unlessDenied(err, &denied.Pods)
	})
	err := group.Wait()
	for i := 0; err == nil && i < len(pods); i++ {
		err = state.placePod(ctx, client, &pods[i], &denied)
	}
	if err != nil {
		return nil, denied, fmt.Errorf("reading the cluster: %w", err)
	}
	return state, denied, nil
}

func unlessDenied(err error, denied *bool) error {
	if apierrors.IsForbidden(err) {
		*denied = true
		return nil
	}
	return err
}

func (s *State) readLabelledNodes(ctx context.Context, client kubernetes.Interface) error {
	labelled, err := retry.Value(ctx, func(ctx context.Context) (*corev1.NodeList, error) {
		return client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: kubeadm.ControlPlaneRole})
	})
	if err != nil {
		return err
	}
	for i := range labelled.Items {
		s.addNode(&labelled.Items[i])
	}
	return nil
}

// placePod also finds a node that runs the control plane without its label.
func (s *State) placePod(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, denied *Denied) error {
	name, component := pod.Spec.NodeName, pod.Labels[kubeadm.ComponentLabel]
	if s.Nodes[name] == nil {
		node, err := retry.Value(ctx, func(ctx context.Context) (*corev1.Node, error) {
			return client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		})
		switch {
		case apierrors.IsNotFound(err):
			return nil
		case apierrors.IsForbidden(err):
			node, denied.Nodes = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, true
		case err != nil:
			return err
		}
		s.addNode(node)
	}
	s.Nodes[name].Pods[component] = pod
	return nil
}

// PodReady reports whether the pod passes its probes and is not being deleted.
func PodReady(pod *corev1.Pod) bool {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition.Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil
		}
	}
	return false
}
