package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/kubeconfig"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

// Denied says which parts of a State the user may not read.
type Denied struct{ Version, Config, ClusterInfo, Nodes, Pods bool }

// Observe reads the control plane, and the named nodes besides. It changes nothing.
func Observe(ctx context.Context, client kubernetes.Interface, names ...string) (*State, error) {
	state, _, err := observe(ctx, client, names, func(err error, _ *bool) error { return err })
	if err == nil {
		awaitStartingKubelets(ctx, client, state.Sorted())
	}
	return state, err
}

// ObservePermitted is Observe for a user who may read only part of it, and never waits.
// A Node that is denied has only its name.
func ObservePermitted(ctx context.Context, client kubernetes.Interface) (*State, Denied, error) {
	return observe(ctx, client, nil, func(err error, denied *bool) error {
		if !apierrors.IsForbidden(err) {
			return err
		}
		*denied = true
		return nil
	})
}

// observe passes the error of each part through excuse, which may note it as a denial instead.
func observe(
	ctx context.Context, client kubernetes.Interface, names []string, excuse func(error, *bool) error,
) (*State, Denied, error) {
	var (
		state  = &State{Nodes: map[string]*Node{}}
		denied Denied
		pods   []corev1.Pod
	)
	err := await.All(ctx,
		func(ctx context.Context) error { return excuse(state.readVersion(ctx, client), &denied.Version) },
		func(ctx context.Context) error { return excuse(state.readConfig(ctx, client), &denied.Config) },
		func(ctx context.Context) error {
			return excuse(state.readClusterInfo(ctx, client), &denied.ClusterInfo)
		},
		func(ctx context.Context) error { return excuse(state.readLabelledNodes(ctx, client), &denied.Nodes) },
		func(ctx context.Context) error { return state.readBalancer(ctx, client) },
		func(ctx context.Context) (err error) {
			pods, err = mirrorPods(ctx, client)
			return excuse(err, &denied.Pods)
		})
	// A node may run the control plane without its label.
	names = slices.Clone(names)
	for _, pod := range pods {
		names = append(names, pod.Spec.NodeName)
	}
	for i := 0; err == nil && i < len(names); i++ {
		err = excuse(state.readNode(ctx, client, names[i]), &denied.Nodes)
	}
	if err != nil {
		return nil, denied, fmt.Errorf("reading the cluster: %w", err)
	}
	for i, pod := range pods {
		if node := state.Nodes[pod.Spec.NodeName]; node != nil {
			node.Pods[pod.Labels[kubeadm.ComponentLabel]] = &pods[i]
		}
	}
	return state, denied, nil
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
	configMap, err := kube.ConfigMapOrEmpty(ctx, client, metav1.NamespaceSystem, kubeadm.ConfigMapName)
	if err != nil {
		return err
	}
	text, found := configMap.Data[kubeadm.ClusterConfigKey]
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
	info, err := kube.ConfigMapOrEmpty(ctx, client, metav1.NamespacePublic, "cluster-info")
	if err != nil {
		return err
	}
	for _, cluster := range kubeconfig.Clusters([]byte(info.Data["kubeconfig"])) {
		s.ClusterInfoServer, s.ClusterInfoCA = cluster.Server, cluster.CertificateAuthorityData
	}
	return nil
}

func (s *State) readLabelledNodes(ctx context.Context, client kubernetes.Interface) error {
	labelled := metav1.ListOptions{LabelSelector: kubeadm.ControlPlaneRole}
	return kube.Each(ctx, client.CoreV1().Nodes().List, labelled, func(node *corev1.Node) {
		s.Nodes[node.Name] = NodeOf(node)
	})
}

// readNode adds a node, if it exists. One that may not be read gets only its name.
func (s *State) readNode(ctx context.Context, client kubernetes.Interface, name string) error {
	if s.Nodes[name] != nil {
		return nil
	}
	node, err := kube.Get(ctx, client.CoreV1().Nodes(), name)
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	}
	s.Nodes[name] = NodeOf(node)
	return err
}

// mirrorPods lists those of kubeadm's four components.
// Other pods carry its labels too, such as sealos's lvscare on every worker.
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
		return pod.Annotations[corev1.MirrorPodAnnotationKey] != "" &&
			pod.Name == kubeadm.MirrorPodName(component, pod.Spec.NodeName)
	}
	return false
}
