package endpoint

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

const (
	proxyName, proxyKey = "kube-proxy", "kubeconfig.conf"
	proxyTimeout        = 3 * time.Minute
)

// proxyState is what becomes of kube-proxy.
type proxyState struct {
	// daemonSet is kube-proxy's. It is nil unless that runs, and its ConfigMap names the new endpoint or is about to.
	daemonSet *appsv1.DaemonSet
	// stale means that its pods may have read the old address.
	stale bool
	// old holds the IDs of the pods that may have, and is nil if the ConfigMap is yet to change.
	old sets.Set[string]
	// renewed holds the nodes on which an earlier run has seen the restart through.
	renewed sets.Set[string]
}

func (j *job) designProxy(ctx context.Context) error {
	configMap, err := kube.ConfigMapOrEmpty(ctx, j.Session.Client, metav1.NamespaceSystem, proxyName)
	if err != nil || configMap.Data[proxyKey] == "" {
		return err
	}
	_, server, err := serverOf([]byte(configMap.Data[proxyKey]))
	if err == nil && server != j.route.to && !j.route.isOld(server) {
		j.Report(otherAddress("", proxyName, server))
		return nil
	}
	j.repointConfigMap(configMap, proxyKey)
	j.proxy.stale = server != j.route.to || j.interrupted.RestartProxy
	named := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", proxyName).String()}
	err = kube.Each(ctx, j.Session.Client.AppsV1().DaemonSets(metav1.NamespaceSystem).List, named,
		func(daemonSet *appsv1.DaemonSet) {
			j.proxy.daemonSet = daemonSet
			if environment := daemonSet.Spec.Template.Spec.Containers[0].Env; server != j.route.to &&
				proxied(environment, j.route.to) && !proxied(environment, server) {
				j.Report(check.EndpointProxied.Block("",
					fmt.Sprintf("kube-proxy reaches %s directly, but would reach %s through its HTTPS_PROXY",
						server, j.route.to),
					"add "+j.route.to.host+
						" to NO_PROXY in DaemonSet kube-system/kube-proxy, and wherever the nodes set that"))
			}
		})
	if err != nil || j.proxy.daemonSet == nil || server != j.route.to {
		return err
	}
	return j.findOldProxies(ctx)
}

// proxied reports whether an environment sends requests for the address through an HTTP proxy. kube-proxy is Ready
// whether or not it reaches an API server, so nothing else would show that.
// kubeadm gives it the proxy variables of its own shell.
func proxied(environment []corev1.EnvVar, address Address) bool {
	var config httpproxy.Config
	for _, variable := range environment {
		switch strings.ToUpper(variable.Name) {
		case "HTTPS_PROXY":
			config.HTTPSProxy = variable.Value
		case "NO_PROXY":
			config.NoProxy = variable.Value
		}
	}
	proxy, _ := config.ProxyFunc()(&url.URL{Scheme: "https", Host: address.String()})
	return proxy != nil
}

// restartsProxy reports whether the node's kube-proxy must restart.
// That includes a node that an earlier run skipped, which shows by its kubelet.
func (n *node) restartsProxy() bool {
	proxy := n.job.proxy
	return proxy.daemonSet != nil && (proxy.stale && !proxy.renewed.Has(n.Name) || n.restartsKubelet())
}

// proxyStep returns the step that restarts the node's kube-proxy.
// It deletes the pod, since a rollout of the DaemonSet would stall at a node that is down.
func (n *node) proxyStep() operation.Step {
	return operation.Step{
		Node: n.Name, Description: "restart kube-proxy", Commit: true,
		Effect: operation.Effect{Restarts: []string{"kube-proxy"}},
		Do: func(ctx context.Context) error {
			old, err := n.proxyPods(ctx)
			if err != nil || len(old) == 0 {
				return err
			}
			if err := n.awaitValid(ctx, n.job.route.to, endpointTimeout); err != nil {
				return err
			}
			for _, pod := range old {
				if !n.job.proxy.old.Has(proxyID(pod)) {
					continue
				}
				if err := kube.Delete(ctx, n.job.Session.Client.CoreV1().Pods(pod.Namespace), pod.Name,
					metav1.DeleteOptions{}); err != nil {
					return err
				}
			}
			return retry.For(ctx, proxyTimeout, func(ctx context.Context) error {
				pods, err := n.proxyPods(ctx)
				if err == nil && !slices.ContainsFunc(pods, cluster.PodReady) {
					return errors.New("its new pod is not Ready; " +
						"see why with `kubectl -n kube-system describe pods -l k8s-app=kube-proxy`")
				}
				return err
			})
		},
	}
}

func (n *node) proxyPods(ctx context.Context) (pods []*corev1.Pod, err error) {
	err = n.job.eachProxy(ctx, fields.OneTermEqualSelector("spec.nodeName", n.Name), func(pod *corev1.Pod) {
		pods = append(pods, pod)
	})
	return pods, err
}

func (j *job) eachProxy(ctx context.Context, among fields.Selector, visit func(*corev1.Pod)) error {
	options := metav1.ListOptions{
		LabelSelector: metav1.FormatLabelSelector(j.proxy.daemonSet.Spec.Selector), FieldSelector: among.String(),
	}
	return kube.Each(ctx, j.Session.Client.CoreV1().Pods(metav1.NamespaceSystem).List, options, func(pod *corev1.Pod) {
		if metav1.IsControlledBy(pod, j.proxy.daemonSet) {
			visit(pod)
		}
	})
}
