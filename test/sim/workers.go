package sim

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/cpjoin/cpjoin/test/sim/api"
)

func init() { controllers = append(controllers, refillBudget) }

// appLabel names a pod's budget.
const appLabel = "app"

// GrowTo adds the workers w2, w3 and so on until there are that many, and deals all out to the zones in turn.
func (c *Cluster) GrowTo(workers int, zones ...string) {
	c.Do(func() {
		for number := 2; number <= workers; number++ {
			n := c.newNode(fmt.Sprint("w", number), netip.AddrFrom4([4]byte{198, 18, byte(number >> 8), byte(number)}))
			c.add(n)
			n.register()
			n.boot()
		}
		for i, n := range c.workers() {
			api.Edit(c.API, "", n.Name, func(node *corev1.Node) {
				if len(zones) > 0 {
					node.Labels[corev1.LabelTopologyZone] = zones[i%len(zones)]
				}
			})
		}
	})
	time.Sleep(6 * time.Second)
}

func (c *Cluster) add(n *Node) { c.Nodes, c.byName[n.Name] = append(c.Nodes, n), n }

func (c *Cluster) workers() []*Node { return c.Nodes[c.topology.ControlPlanes:] }

// candidates are the nodes that can come to run a control plane: all but those of GrowTo.
func (c *Cluster) candidates() []*Node { return c.Nodes[:c.topology.ControlPlanes+1] }

// serves is apiServerAt for a caller that does not care which answers. It looks at the control plane first.
func (c *Cluster) serves(address string) bool {
	turns := c.turns
	defer func() { c.turns = turns }()
	c.turns = 0
	return c.apiServerAt(address) != nil
}

// addApp runs a pod on each of the nodes, under a budget that lets so many go at once.
func (c *Cluster) addApp(name string, unavailable int32, nodes ...*Node) {
	labels, count := map[string]string{appLabel: name}, int32(len(nodes))
	for _, n := range nodes {
		pod := &corev1.Pod{
			ObjectMeta: named(name, name+"-"+n.Name),
			Spec:       corev1.PodSpec{NodeName: n.Name, Containers: []corev1.Container{{Name: name}}},
		}
		pod.Labels, pod.Status = maps.Clone(labels), n.startedStatus(pod)
		pod.OwnerReferences = []metav1.OwnerReference{
			{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: name, Controller: new(true)},
		}
		c.API.Put(pod)
	}
	c.API.Put(&policyv1.PodDisruptionBudget{
		ObjectMeta: named(name, name),
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels}, MaxUnavailable: new(intstr.FromInt32(unavailable)),
		},
		Status: policyv1.PodDisruptionBudgetStatus{
			ObservedGeneration: 1, DisruptionsAllowed: unavailable, CurrentHealthy: count, ExpectedPods: count,
			DesiredHealthy: count - unavailable,
		},
	})
}

// refillBudget stands for the replacement of an evicted pod of addApp, which is on no node of the model.
func refillBudget(c *Cluster, event watch.EventType, object runtime.Object) {
	pod, isPod := object.(*corev1.Pod)
	if !isPod || event != watch.Deleted || pod.Labels[appLabel] == "" {
		return
	}
	c.after(c.latency.Replacement, func() {
		api.Edit(c.API, pod.Namespace, pod.Labels[appLabel], func(budget *policyv1.PodDisruptionBudget) {
			budget.Status.DisruptionsAllowed++
		})
	})
}

// pullsOnly recognises a container that the kubelet refuses once it has pulled its image.
func pullsOnly(container corev1.Container) bool {
	security := container.SecurityContext
	return security != nil && security.RunAsNonRoot != nil && security.RunAsUser != nil && *security.RunAsUser == 0
}

func (l Latency) startOf(pod *corev1.Pod) time.Duration {
	if slices.ContainsFunc(pod.Spec.Containers, pullsOnly) {
		return l.PodStart + l.Pull
	}
	return l.PodStart
}
