package sim

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/cpjoin/cpjoin/test/sim/api"
)

// pasteTime is how long the admin takes to run the line that `node --new` prints.
const pasteTime = 12 * time.Second

func init() { controllers = append(controllers, joinWithToken) }

// register puts in the API what a kubelet's first start and the DaemonSet controller would.
func (n *Node) register() {
	n.cluster.API.Put(n.registration(), &coordinationv1.Lease{ObjectMeta: named(corev1.NamespaceNodeLease, n.Name)})
	n.cluster.createProxy(n.Name)
}

// unregister makes it a machine that has never joined.
func (n *Node) unregister() {
	n.powerOff()
	api.Delete[*corev1.Node](n.cluster.API, "", n.Name)
	api.Delete[*coordinationv1.Lease](n.cluster.API, corev1.NamespaceNodeLease, n.Name)
	for _, key := range sortedKeys(n.pods) {
		api.Delete[*corev1.Pod](n.cluster.API, n.pods[key].Namespace, n.pods[key].Name)
	}
}

// joinWithToken is `kubeadm join` on the worker, which works only while the token exists.
func joinWithToken(c *Cluster, event watch.EventType, object runtime.Object) {
	token, isSecret := object.(*corev1.Secret)
	if !isSecret || event != watch.Added {
		return
	}
	c.after(pasteTime, func() {
		_, valid := api.Get[*corev1.Secret](c.API, token.Namespace, token.Name)
		if _, joined := api.Get[*corev1.Node](c.API, "", Worker); valid && !joined {
			c.Node(Worker).register()
			c.Node(Worker).boot()
		}
	})
}
