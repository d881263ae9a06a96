package sim

import (
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/cpjoin/cpjoin/test/sim/api"
)

const (
	nodeGracePeriod = 50 * time.Second
	proxyName       = "kube-proxy"
)

// controllers are told of every write to the API, after the kubelets. Each file adds its own.
var controllers = []func(*Cluster, watch.EventType, runtime.Object){replaceProxy}

func (c *Cluster) onAPIChange(event watch.EventType, object runtime.Object) {
	if pod, isPod := object.(*corev1.Pod); isPod && c.Node(pod.Spec.NodeName) != nil {
		n, key := c.Node(pod.Spec.NodeName), pod.Namespace+"/"+pod.Name
		n.pods[key] = pod
		if event == watch.Deleted {
			delete(n.pods, key)
		}
		n.wakeKubelet()
	}
	for _, controller := range controllers {
		controller(c, event, object)
	}
}

// replaceProxy is as much of the DaemonSet controller as a deleted pod and a new image need.
func replaceProxy(c *Cluster, event watch.EventType, object runtime.Object) {
	if set, isSet := object.(*appsv1.DaemonSet); isSet && event == watch.Modified {
		c.after(time.Second, func() {
			for _, pod := range api.List[*corev1.Pod](c.API, set.Namespace) {
				if pod.Labels["k8s-app"] == proxyName &&
					pod.Spec.Containers[0].Image != set.Spec.Template.Spec.Containers[0].Image {
					api.Delete[*corev1.Pod](c.API, pod.Namespace, pod.Name)
				}
			}
		})
	}
	if pod, isPod := object.(*corev1.Pod); isPod && event == watch.Deleted && pod.Labels["k8s-app"] == proxyName {
		c.after(100*time.Millisecond, func() { c.createProxy(pod.Spec.NodeName) })
	}
}

func (c *Cluster) createProxy(node string) {
	if _, registered := api.Get[*corev1.Node](c.API, "", node); !registered {
		return
	}
	set, _ := api.Get[*appsv1.DaemonSet](c.API, metav1.NamespaceSystem, proxyName)
	pod := &corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: set.Spec.Template.Spec}
	c.timers++
	pod.Name, pod.Namespace, pod.Spec.NodeName = fmt.Sprintf("%s-%s-%d", proxyName, node, c.timers), set.Namespace, node
	pod.OwnerReferences = []metav1.OwnerReference{
		*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("DaemonSet")),
	}
	c.API.Put(pod)
}

// monitorNodes marks the Nodes whose kubelets have fallen silent.
func (c *Cluster) monitorNodes() {
	for _, n := range c.Nodes {
		if n.heardFrom.IsZero() || time.Since(n.heardFrom) <= nodeGracePeriod || c.apiServerAt(Endpoint) == nil {
			continue
		}
		n.heardFrom = time.Time{}
		api.Edit(c.API, "", n.Name, func(node *corev1.Node) {
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
		})
	}
	c.after(heartbeatInterval, c.monitorNodes)
}

func (c *Cluster) configMap(namespace, name string) map[string]string {
	if found, exists := api.Get[*corev1.ConfigMap](c.API, namespace, name); exists {
		return found.Data
	}
	return nil
}
