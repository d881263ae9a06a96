package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

// Observe reads the control plane, and the named nodes besides. It changes nothing.
func Observe(ctx context.Context, client kubernetes.Interface, names ...string) (*State, error) {
	state := &State{Nodes: map[string]*Node{}}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return state.readVersion(ctx, client) })
	group.Go(func() error { return state.readConfig(ctx, client) })
	group.Go(func() error { return state.readClusterInfo(ctx, client) })
	group.Go(func() error { return state.readBalancer(ctx, client) })
	group.Go(func() error { return state.readNodes(ctx, client, names) })
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("reading the cluster: %w", err)
	}
	return state, nil
}

func (s *State) readVersion(ctx context.Context, client kubernetes.Interface) error {
	body, err := retry.Value(ctx, client.Discovery().RESTClient().Get().AbsPath("/version").DoRaw)
	if err != nil {
		return err
	}
	var info version.Info
	err = json.Unmarshal(body, &info)
	s.ServerVersion = info.GitVersion
	return err
}

func (s *State) readConfig(ctx context.Context, client kubernetes.Interface) error {
	data, err := configMapData(ctx, client, metav1.NamespaceSystem, kubeadm.ConfigMapName)
	if err != nil {
		return err
	}
	text, found := data[kubeadm.ClusterConfigKey]
	if !found {
		s.ConfigProblem = "there is no ClusterConfiguration in ConfigMap kube-system/" + kubeadm.ConfigMapName
		return nil
	}
	s.Config, err = kubeadm.ParseClusterConfiguration(text)
	if err != nil {
		s.ConfigProblem = err.Error()
	}
	return nil
}

func (s *State) readClusterInfo(ctx context.Context, client kubernetes.Interface) error {
	data, err := configMapData(ctx, client, metav1.NamespacePublic, "cluster-info")
	if config, unreadable := clientcmd.Load([]byte(data["kubeconfig"])); unreadable == nil {
		for _, cluster := range config.Clusters {
			s.ClusterInfoServer = cluster.Server
		}
	}
	return err
}

func configMapData(ctx context.Context, client kubernetes.Interface, namespace, name string) (map[string]string, error) {
	configMap, err := retry.Value(ctx, func(ctx context.Context) (*corev1.ConfigMap, error) {
		return client.CoreV1().ConfigMaps(namespace).Get(ctx, name, metav1.GetOptions{})
	})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return configMap.Data, nil
}

func (s *State) readNodes(ctx context.Context, client kubernetes.Interface, names []string) error {
	labelled, err := retry.Value(ctx, func(ctx context.Context) (*corev1.NodeList, error) {
		return client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: kubeadm.ControlPlaneRole})
	})
	if err != nil {
		return err
	}
	for i := range labelled.Items {
		s.addNode(&labelled.Items[i])
	}
	pods, err := mirrorPods(ctx, client)
	if err != nil {
		return err
	}
	names = slices.Clone(names)
	for _, pod := range pods {
		names = append(names, pod.Spec.NodeName)
	}
	for _, name := range names {
		if s.Nodes[name] != nil {
			continue
		}
		node, err := retry.Value(ctx, func(ctx context.Context) (*corev1.Node, error) {
			return client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		})
		if err == nil {
			s.addNode(node)
		} else if !apierrors.IsNotFound(err) {
			return err
		}
	}
	var nodes []*corev1.Node
	for _, node := range s.Nodes {
		nodes = append(nodes, node.Node)
	}
	awaitStartingKubelets(ctx, client, nodes)
	for i, pod := range pods {
		if node := s.Nodes[pod.Spec.NodeName]; node != nil {
			node.Pods[pod.Labels[kubeadm.ComponentLabel]] = &pods[i]
		}
	}
	return nil
}

func (s *State) addNode(node *corev1.Node) {
	s.Nodes[node.Name] = &Node{Node: node, Pods: map[string]*corev1.Pod{}}
}

// mirrorPods lists those of kubeadm's four components. Other pods carry its labels too, such as sealos's lvscare on every worker.
func mirrorPods(ctx context.Context, client kubernetes.Interface) ([]corev1.Pod, error) {
	list, err := retry.Value(ctx, func(ctx context.Context) (*corev1.PodList, error) {
		return client.CoreV1().Pods(metav1.NamespaceSystem).List(ctx,
			metav1.ListOptions{LabelSelector: kubeadm.TierLabel + "=" + kubeadm.ControlPlaneTier})
	})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return !isComponent(&pod) }), nil
}

func isComponent(pod *corev1.Pod) bool {
	switch component := pod.Labels[kubeadm.ComponentLabel]; component {
	case kubeadm.APIServer, kubeadm.Etcd, kubeadm.ControllerManager, kubeadm.Scheduler:
		return pod.Annotations[corev1.MirrorPodAnnotationKey] != "" && pod.Name == kubeadm.MirrorPodName(component, pod.Spec.NodeName)
	}
	return false
}
