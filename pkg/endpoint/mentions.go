package endpoint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// A host with the port that follows it, if one does: [IPv6], a bare IPv6 address, and a name or an IPv4 address.
var hostPatterns = []*regexp.Regexp{
	regexp.MustCompile(`\[([0-9A-Fa-f:]+)\](?::(\d+))?`),
	regexp.MustCompile(`(?:^|[^\[\w:])([0-9A-Fa-f]*:[0-9A-Fa-f:]+)()`),
	regexp.MustCompile(`([\w-]+(?:\.[\w-]+)*)(?::(\d+))?`),
}

// Mention is something in kube-system that names an old address, and is the user's to change. It never holds a value.
type Mention struct {
	// Object is as kubectl names it, such as "daemonset/cilium".
	Object string `json:"object"`
	// Places are such as "key config.yaml" and "env KUBERNETES_SERVICE_HOST".
	Places []string `json:"places"`
}

// mentions reports whether a text names one of the addresses.
// A host without a port counts, since many programs are given the two apart.
func mentions(text string, addresses []Address) bool {
	for _, pattern := range hostPatterns {
		for _, match := range pattern.FindAllStringSubmatch(text, -1) {
			host, port := kubeadm.CanonicalHost(match[1]), match[2]
			if slices.ContainsFunc(addresses, func(a Address) bool {
				return a.host == host && (port == "" || port == strconv.Itoa(int(a.port)))
			}) {
				return true
			}
		}
	}
	return false
}

func placesInPod(spec corev1.PodSpec, addresses []Address) (places []string) {
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, variable := range container.Env {
			if mentions(variable.Value, addresses) {
				places = append(places, "env "+variable.Name)
			}
		}
		if mentions(strings.Join(slices.Concat(container.Command, container.Args), " "), addresses) {
			places = append(places, "the command line of "+container.Name)
		}
	}
	for _, alias := range spec.HostAliases {
		if mentions(alias.IP+" "+strings.Join(alias.Hostnames, " "), addresses) {
			places = append(places, "hostAliases")
		}
	}
	return places
}

func (j *job) findMentions(ctx context.Context) error {
	if len(j.route.previous) == 0 {
		return nil
	}
	const system = metav1.NamespaceSystem
	client, all := j.Session.Client, metav1.ListOptions{}
	workload := func(kind string, object metav1.ObjectMeta, pod corev1.PodSpec) {
		j.mention(strings.ToLower(kind)+"/"+object.Name, placesInPod(pod, j.route.previous))
	}
	err := errors.Join(
		cluster.SearchSystem(ctx, client, j.searchConfigMap, workload),
		kube.Each(ctx, client.AppsV1().DaemonSets(system).List, all, func(o *appsv1.DaemonSet) {
			workload("DaemonSet", o.ObjectMeta, o.Spec.Template.Spec)
		}),
		kube.Each(ctx, client.CoreV1().Pods(system).List, all, j.searchPod),
	)
	if err != nil {
		return fmt.Errorf("searching kube-system for the old address: %w", err)
	}
	return nil
}

func (j *job) searchConfigMap(configMap *corev1.ConfigMap) {
	var places []string
	for _, key := range slices.Sorted(maps.Keys(configMap.Data)) {
		if (configMap.Name != proxyName || key != proxyKey) && mentions(configMap.Data[key], j.route.previous) {
			places = append(places, "key "+key)
		}
	}
	j.mention("configmap/"+configMap.Name, places)
}

// searchPod looks at static pods and at those that nothing controls.
func (j *job) searchPod(pod *corev1.Pod) {
	static := pod.Annotations[corev1.MirrorPodAnnotationKey] != ""
	if !static && metav1.GetControllerOf(pod) != nil {
		return
	}
	addresses := j.route.previous
	if static && slices.Contains(j.config.Components(), pod.Labels[kubeadm.ComponentLabel]) {
		// These name the control-plane nodes as machines, not as the endpoint.
		addresses = slices.DeleteFunc(slices.Clone(addresses), func(old Address) bool {
			return old.isLoopback() || j.route.isServerHost(old.host)
		})
	}
	j.mention("pod/"+pod.Name, placesInPod(pod.Spec, addresses))
}

func (j *job) mention(object string, places []string) {
	if len(places) == 0 {
		return
	}
	slices.Sort(places)
	places = slices.Compact(places)
	j.result.Mentions = append(j.result.Mentions, Mention{Object: object, Places: places})
	j.Report(check.EndpointStillNamed.Warn("",
		fmt.Sprintf("%s in kube-system names the old address, in %s", object, strings.Join(places, ", ")),
		fmt.Sprintf("if it means the API server, change it to %s before the old address goes away", j.route.to)))
}
