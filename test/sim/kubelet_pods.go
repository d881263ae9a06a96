package sim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/test/sim/api"
)

func isMirror(pod *corev1.Pod) bool { return pod.Annotations[corev1.MirrorPodAnnotationKey] != "" }

// syncBoundPods starts and ends the pods that come from the API. Every image can be pulled.
func (k *kubelet) syncBoundPods() {
	n, server := k.node, k.node.cluster.API
	for _, key := range sortedKeys(n.pods) {
		switch pod := n.pods[key]; {
		case pod == nil || isMirror(pod):
		case pod.DeletionTimestamp != nil:
			if k.due("stop "+key, cmp.Or(n.stopTime, n.cluster.latency.PodStop)) {
				api.Delete[*corev1.Pod](server, pod.Namespace, pod.Name)
			}
		case pod.Status.StartTime == nil && k.due("start "+key, n.cluster.latency.startOf(pod)):
			if pod.Labels["k8s-app"] == proxyName {
				n.proxyServer = serverIn(
					[]byte(n.cluster.configMap(metav1.NamespaceSystem, proxyName)["kubeconfig.conf"]))
			}
			api.Edit(server, pod.Namespace, pod.Name, func(pod *corev1.Pod) { pod.Status = n.startedStatus(pod) })
		}
	}
}

func (n *Node) startedStatus(pod *corev1.Pod) corev1.PodStatus {
	now := metav1.Now()
	status := corev1.PodStatus{
		Phase: corev1.PodRunning, StartTime: &now, HostIP: n.Address.String(),
		Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
	}
	for _, container := range pod.Spec.Containers {
		its := corev1.ContainerStatus{Name: container.Name, Image: container.Image}
		switch {
		case pullsOnly(container):
			its.State.Waiting = &corev1.ContainerStateWaiting{Reason: "CreateContainerConfigError"}
			status.Phase, status.Conditions = corev1.PodPending, nil
		case container.Image != "" && container.Image == n.cluster.crashingImage:
			its.RestartCount, status.Conditions = 2, nil
			its.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: 1}
		default:
			its.Ready, its.ContainerID = true, "containerd://"+pod.Name+"-"+container.Name
			its.State.Running = &corev1.ContainerStateRunning{StartedAt: now}
		}
		status.ContainerStatuses = append(status.ContainerStatuses, its)
	}
	return status
}

// proxy answers nodes/NAME/proxy/PATH.
func (c *Cluster) proxy(node, path string) (int, []byte) {
	n := c.Node(node)
	if n == nil || !n.kubeletAnswers() {
		return http.StatusServiceUnavailable, []byte("error trying to reach service: connection refused")
	}
	path = strings.Trim(path, "/")
	switch path {
	case "healthz":
		return http.StatusOK, []byte("ok")
	case "configz":
		return http.StatusOK, n.kubelet.configz
	case "metrics":
		return http.StatusOK, fmt.Appendf(nil, "rest_client_requests_total{code=\"200\",host=%q,method=\"GET\"} 9\n"+
			"kubelet_pod_worker_start_duration_seconds_count 1\n", n.kubelet.server)
	case "pods", "runningpods":
		return http.StatusOK, must(json.Marshal(n.listPods(path == "runningpods")))
	case "containerLogs/kube-system/etcd-" + node + "/etcd":
		return http.StatusOK, nil
	}
	c.violate(Unmodelled, "the kubelet's path /%s", path)
	return http.StatusNotFound, nil
}

// listPods has only the static pods, and only what cpjoin reads of them.
func (n *Node) listPods(running bool) corev1.PodList {
	var list corev1.PodList
	for _, pod := range n.sortedStaticPods() {
		source := pod.manifest.pod.Spec.Containers[0]
		container := corev1.Container{Name: source.Name, Image: source.Image, Command: source.Command}
		if running {
			container.Command = nil
		}
		if !running || pod.container != nil {
			list.Items = append(list.Items, corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{
					Name: pod.mirrorName(), Namespace: pod.manifest.pod.Namespace, UID: pod.uid(),
				},
				Spec: corev1.PodSpec{Containers: []corev1.Container{container}},
			})
		}
	}
	return list
}
