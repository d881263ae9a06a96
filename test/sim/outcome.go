package sim

import (
	"bytes"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/release"
	"github.com/cpjoin/cpjoin/test/sim/api"
)

// leftovers lists what cpjoin has left in the API and on the nodes that are up.
func (c *Cluster) leftovers() (left []string) {
	if _, exists := c.lock(); exists {
		left = append(left, "the lock")
	}
	if _, exists := api.Get[*corev1.ConfigMap](c.API, metav1.NamespaceSystem, "cpjoin-journal"); exists {
		left = append(left, "the journal")
	}
	if len(api.Peek[*corev1.Secret](c.API, "")) > 0 {
		left = append(left, "a bootstrap token")
	}
	for _, pod := range api.Peek[*corev1.Pod](c.API, "") {
		if pod.Labels[host.RunLabel] != "" {
			left = append(left, "a pod on "+pod.Spec.NodeName)
		}
	}
	for _, n := range c.Nodes {
		if n.steering() != nil {
			left = append(left, "the steering of the API port on "+n.Name)
		}
		for _, home := range release.Homes {
			if n.up && n.exists(home) {
				left = append(left, fmt.Sprint(home, " on ", n.Name, ", with ", n.below(home)))
			}
		}
	}
	return left
}

// ailments lists what is wrong with the cluster, whichever verb has run.
func (c *Cluster) ailments() (wrong []string) {
	for _, n := range c.Nodes {
		if n.up {
			wrong = append(wrong, n.ailments()...)
		}
	}
	for _, member := range c.Etcd.Members() {
		if member.Learner || !member.Running {
			wrong = append(wrong, "the member at "+member.PeerURL+" is a learner, or does not run")
		}
	}
	return wrong
}

func (n *Node) ailments() (wrong []string) {
	switch {
	case !n.kubeletAnswers():
		wrong = append(wrong, "the kubelet on "+n.Name+" does not answer")
	case n.kubelet.server != serverIn(n.read(kubeadm.KubeletKubeconfig)) ||
		n.kubelet.version != n.binaryVersion("kubelet"):
		wrong = append(wrong, "the kubelet on "+n.Name+" runs on files that have been replaced")
	}
	for _, pod := range n.sortedStaticPods() {
		if !n.healthy(pod.name()) {
			wrong = append(wrong, pod.mirrorName()+" is not healthy")
			continue
		}
		if pod.name() == kubeadm.APIServer {
			listener{n, apiPort, pod.container}.certificate()
		}
		for _, name := range sortedKeys(pod.container.loaded) {
			if !bytes.Equal(pod.container.loaded[name], n.read(name)) {
				wrong = append(wrong, pod.mirrorName()+" runs on an old "+name)
			}
		}
	}
	return wrong
}
