package join

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/klog/v2"
	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// considerWorkloads sees that the static pods fit beside the node's own, chooses its labels and taint,
// and lists who will feel them.
func (c *candidate) considerWorkloads(ctx context.Context, static []*corev1.Pod) error {
	running, err := c.livePods(ctx, metav1.NamespaceAll, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("spec.nodeName", c.Name).String(),
	})
	if err != nil {
		return err
	}
	if !c.record.Committed {
		c.job.Report(check.Preemption(c.Name, c.allocatable(), running, static))
	}
	c.chooseLabelsAndTaint()
	c.withholdTaint()
	if taint := c.record.Added.Taint; taint != nil {
		c.result.IntolerantPods = intolerant(running, *taint)
	}
	if !slices.Contains(c.record.Added.Labels, corev1.LabelNodeExcludeBalancers) {
		return nil
	}
	var services []corev1.Service
	err = kube.Each(ctx, c.job.Session.Client.CoreV1().Services(metav1.NamespaceAll).List, metav1.ListOptions{},
		func(service *corev1.Service) {
			if affected(service, running) {
				services = append(services, *service)
			}
		})
	if err != nil {
		return fmt.Errorf("listing services: %w", err)
	}
	if withheld, err := c.withholdExclusion(ctx, services); withheld || err != nil {
		return err
	}
	for _, service := range services {
		c.result.LoadBalancers = append(c.result.LoadBalancers, LoadBalancer{
			Service: service.Namespace + "/" + service.Name, LosesPods: isLocal(&service),
		})
	}
	return nil
}

// livePods leaves out those that have ended, and cpjoin's own.
func (c *candidate) livePods(ctx context.Context, namespace string, options metav1.ListOptions) ([]corev1.Pod, error) {
	var pods []corev1.Pod
	err := kube.Each(ctx, c.job.Session.Client.CoreV1().Pods(namespace).List, options, func(pod *corev1.Pod) {
		if !kube.PodEnded(pod) && pod.Labels[host.RunLabel] == "" {
			pods = append(pods, *pod)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("listing the pods that %s's promotion affects: %w", c.Name, err)
	}
	return pods, nil
}

// allocatable is the node's, with the maxPods that a patch gives it.
func (c *candidate) allocatable() corev1.ResourceList {
	maxPods := func(config []byte) int64 {
		var settings struct{ MaxPods int64 }
		_ = yaml.Unmarshal(config, &settings) // the kubelet's own checks report that
		return settings.MaxPods
	}
	current := c.Files[kubeadm.KubeletConfig].Data
	patched, _ := c.patchedKubeletConfig(current) // a failure was a finding
	allocatable := c.Object.Status.Allocatable.DeepCopy()
	if count := maxPods(patched); allocatable != nil && count > 0 && count != maxPods(current) {
		allocatable[corev1.ResourcePods] = *resource.NewQuantity(count, resource.DecimalSI)
	}
	return allocatable
}

func intolerant(pods []corev1.Pod, taint corev1.Taint) []string {
	var names []string
	for _, pod := range pods {
		tolerates := slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
			return t.ToleratesTaint(klog.Background(), &taint, false)
		})
		if !tolerates && pod.Annotations[corev1.MirrorPodAnnotationKey] == "" {
			names = append(names, pod.Namespace+"/"+pod.Name)
		}
	}
	return names
}

// affected reports whether the service has a load balancer that sends traffic to a node with these pods.
func affected(service *corev1.Service, pods []corev1.Pod) bool {
	servedHere := len(service.Spec.Selector) > 0 && slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return pod.Namespace == service.Namespace &&
			labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels))
	})
	return service.Spec.Type == corev1.ServiceTypeLoadBalancer && (!isLocal(service) || servedHere)
}

func isLocal(service *corev1.Service) bool {
	return service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}
