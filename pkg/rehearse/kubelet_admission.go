package rehearse

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podresource "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/cpuset"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/kube"
)

const defaultMaxPods = 110

// safeSysctls are those that a pod may set without the kubelet's leave.
var safeSysctls = []string{
	"kernel.shm_rmid_forced", "net.ipv4.ip_local_port_range", "net.ipv4.ip_local_reserved_ports",
	"net.ipv4.ip_unprivileged_port_start",
	"net.ipv4.ping_group_range", "net.ipv4.tcp_fin_timeout", "net.ipv4.tcp_keepalive_intvl",
	"net.ipv4.tcp_keepalive_probes",
	"net.ipv4.tcp_keepalive_time", "net.ipv4.tcp_rmem", "net.ipv4.tcp_syncookies", "net.ipv4.tcp_wmem",
}

// checkAdmission finds the pods that a restart would kill. A kubelet that starts admits its running pods as if they
// were new, and fails each one that no longer fits the node.
func (c kubeletCheck) checkAdmission(_ context.Context, _ kubeletLaunch, next kubeletSettings) (check.Findings, error) {
	running, err := c.running()
	if err != nil {
		return nil, err
	}
	pods, err := c.pods()
	if err != nil {
		return nil, err
	}
	return c.judgeAdmission(pods, running, next), nil
}

func (c kubeletCheck) judgeAdmission(pods []corev1.Pod, running, next kubeletSettings) (findings check.Findings) {
	pods = slices.DeleteFunc(slices.Clone(pods), c.isGoneByThen)
	kills := func(pod *corev1.Pod, reason, cure string) {
		findings = append(findings, check.KubeletAdmission.Block(c.Node.Name,
			fmt.Sprintf("a restart of the kubelet would kill pod %s/%s: %s", pod.Namespace, pod.Name, reason),
			cure+", or move the pod first")...)
	}
	for i := range pods {
		pod := &pods[i]
		if matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(c.Node); !matches {
			kills(pod, "the node's labels no longer match its nodeSelector or node affinity",
				"put the node's labels back")
		}
		for _, sysctl := range cmp.Or(pod.Spec.SecurityContext, &corev1.PodSecurityContext{}).Sysctls {
			if running.allowsSysctl(sysctl.Name) && !next.allowsSysctl(sysctl.Name) {
				kills(pod, "it sets the sysctl "+sysctl.Name+", which would not be allowed",
					"add it to the kubelet's allowedUnsafeSysctls")
			}
		}
	}
	return append(findings, c.judgeCapacity(pods, running, next)...)
}

func (c kubeletCheck) isGoneByThen(pod corev1.Pod) bool {
	if pod.DeletionTimestamp != nil || kube.PodEnded(&pod) {
		return true
	}
	return c.Drained && pod.Annotations["kubernetes.io/config.source"] == "api" && !kube.OutlastsDrain(&pod)
}

// judgeCapacity compares what the pods request with what the node would offer on the next settings.
func (c kubeletCheck) judgeCapacity(pods []corev1.Pod, running, next kubeletSettings) (findings check.Findings) {
	requested := corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(int64(len(pods)), resource.DecimalSI)}
	for i := range pods {
		for name, amount := range podresource.PodRequests(&pods[i], podresource.PodResourcesOptions{
			UseStatusResources: true,
		}) {
			total := requested[name]
			total.Add(amount)
			requested[name] = total
		}
	}
	if next.MaxPods < 0 {
		// The kubelet refuses that value, as the rehearsal reports, and so kills no pod over it.
		delete(requested, corev1.ResourcePods)
	}
	for _, name := range slices.Sorted(maps.Keys(requested)) {
		// The kubelet overlooks an extended resource that the node does not list.
		allocatable, listed := c.Node.Status.Allocatable[name]
		allocatable = allocatable.DeepCopy()
		allocatable.Add(running.withheld(name, c.Node))
		allocatable.Sub(next.withheld(name, c.Node))
		cure := "lower kubeReserved, systemReserved or evictionHard in the kubelet's configuration"
		if name == corev1.ResourcePods {
			allocatable, cure = *resource.NewQuantity(next.podLimit(c.Node), resource.DecimalSI),
				"raise maxPods or podsPerCore in the kubelet's configuration"
		}
		if total := requested[name]; listed && total.Cmp(allocatable) > 0 {
			findings = append(findings, check.KubeletAdmission.Block(c.Node.Name,
				fmt.Sprintf(
					"a restart of the kubelet would kill pods with OutOf%s: they take %s, and the node would have %s",
					name, &total, &allocatable),
				cure+", or move some pods first")...)
		}
	}
	return findings
}

func (s kubeletSettings) podLimit(node *corev1.Node) int64 {
	limit := int64(cmp.Or(s.MaxPods, defaultMaxPods))
	if s.PodsPerCore > 0 {
		limit = min(limit, int64(s.PodsPerCore)*node.Status.Capacity.Cpu().Value())
	}
	return limit
}

// withheld is the part of a resource's capacity that the kubelet does not give to pods.
func (s kubeletSettings) withheld(name corev1.ResourceName, node *corev1.Node) (total resource.Quantity) {
	if cpus, err := cpuset.Parse(s.ReservedSystemCPUs); name == corev1.ResourceCPU && err == nil && !cpus.IsEmpty() {
		return *resource.NewQuantity(int64(cpus.Size()), resource.DecimalSI)
	}
	signal := evictionSignals[name]
	threshold, set := s.EvictionHard[signal]
	if !set && (s.EvictionHard == nil || s.MergeDefaultEvictionSettings) {
		threshold = defaultEvictionHard[signal]
	}
	for _, amount := range []string{s.KubeReserved[string(name)], s.SystemReserved[string(name)], threshold} {
		number, isShare := strings.CutSuffix(amount, "%")
		// 100% turns a threshold off.
		if percent, err := strconv.ParseFloat(number, 64); isShare && err == nil && percent < 100 {
			capacity := node.Status.Capacity[name]
			total.Add(*resource.NewQuantity(int64(capacity.AsApproximateFloat64()*percent/100), resource.BinarySI))
		} else if quantity, err := resource.ParseQuantity(amount); err == nil {
			total.Add(quantity)
		}
	}
	return total
}

var (
	evictionSignals = map[corev1.ResourceName]string{
		corev1.ResourceMemory: "memory.available", corev1.ResourceEphemeralStorage: "nodefs.available",
	}
	defaultEvictionHard = map[string]string{"memory.available": "100Mi", "nodefs.available": "10%"}
)

func (s kubeletSettings) allowsSysctl(name string) bool {
	dotted := strings.NewReplacer("/", ".")
	return slices.ContainsFunc(slices.Concat(safeSysctls, s.AllowedUnsafeSysctls), func(pattern string) bool {
		matches, _ := path.Match(dotted.Replace(pattern), dotted.Replace(name))
		return matches
	})
}
