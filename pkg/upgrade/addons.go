package upgrade

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/addon"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/retry"
	"github.com/cpjoin/cpjoin/pkg/trial"
)

const proxyName, dnsName = addon.Proxy, addon.DNS

// addOns holds the images of kubeadm's add-ons. One that the cluster does without, that another tool manages, or that
// the user skips, has none.
type addOns struct {
	proxy, dns string
	// plans has an entry for each version step that a control-plane node takes.
	plans map[*versionStep]*addOnPlan
}

func (j *job) readAddOns(ctx context.Context) (addOns, error) {
	found := addOns{plans: map[*versionStep]*addOnPlan{}}
	apps, options := j.Session.Client.AppsV1(), j.options.Config.optionsFor(true)
	imageIfOurs := func(meta metav1.ObjectMeta, pod corev1.PodSpec) string {
		if options.skips("addon/"+meta.Name) || addon.Manager(meta.Labels, meta.Annotations) != "" {
			return ""
		}
		return pod.Containers[max(0,
			slices.IndexFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == meta.Name }))].Image
	}
	proxy, err := kube.Get(ctx, apps.DaemonSets(metav1.NamespaceSystem), proxyName)
	if err == nil {
		found.proxy = imageIfOurs(proxy.ObjectMeta, proxy.Spec.Template.Spec)
	} else if !apierrors.IsNotFound(err) {
		return found, fmt.Errorf("reading kube-proxy: %w", err)
	}
	deployments, err := retry.Value(ctx, func(ctx context.Context) (*appsv1.DeploymentList, error) {
		return apps.Deployments(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{
			FieldSelector: "metadata.name=" + dnsName,
		})
	})
	if err != nil {
		return found, fmt.Errorf("reading CoreDNS: %w", err)
	}
	for _, dns := range deployments.Items {
		found.dns = imageIfOurs(dns.ObjectMeta, dns.Spec.Template.Spec)
	}
	return found, nil
}

// namesAt lists the add-ons that a version step updates.
func (a addOns) namesAt(v *versionStep) []string {
	var config struct{ Proxy, DNS struct{ Disabled bool } }
	_ = yaml.Unmarshal([]byte(v.config.Text), &config) // it has been parsed before
	var names []string
	if a.proxy != "" && !config.Proxy.Disabled {
		names = append(names, proxyName)
	}
	if a.dns != "" && !config.DNS.Disabled {
		names = append(names, dnsName)
	}
	return names
}

// at gives the images that the nodes need for a version step. An image of the admin's that stays is not among them.
func (a addOns) at(v *versionStep) addOns {
	image := func(name, live, stock string) string {
		next := live
		if plan := a.plans[v]; plan != nil {
			next, stock = plan.outcomes[name].Image, plan.outcomes[name].DefaultImage
		}
		if next == live && next != stock {
			return ""
		}
		return next
	}
	return addOns{proxy: image(proxyName, a.proxy, v.images.Proxy), dns: image(dnsName, a.dns, v.images.DNS)}
}

// checkCorefile asks the new CoreDNS itself where it can, and otherwise CoreDNS's migration library.
func (j *job) checkCorefile(ctx context.Context) error {
	if findings, tried, err := j.tryCoreDNS(ctx); tried || err != nil {
		return j.Note(findings, err)
	}
	image := j.addOns.at(j.lastStep()).dns
	if image == "" || image == j.addOns.dns || !j.updatesCluster(j.lastStep()) {
		return nil
	}
	return j.Note(trial.Corefile(ctx, j.Session.Client, image))
}

// tryCoreDNS is for pods that are about to restart on a Corefile of the admin's.
func (j *job) tryCoreDNS(ctx context.Context) (findings check.Findings, tried bool, err error) {
	// The pod needs the ConfigMaps and the service account of its own namespace.
	if j.Session.Hosts.Namespace() != metav1.NamespaceSystem {
		return nil, false, nil
	}
	changes := j.addOnChanges()
	index := slices.IndexFunc(changes, func(c addon.Change) bool {
		return c.After.ID() == metav1.NamespaceSystem+"/"+addOnWorkloads[dnsName] && c.ReplacesPods()
	})
	if index < 0 || !slices.ContainsFunc(changes, addon.Change.KeepsCorefile) {
		return nil, false, nil
	}
	_, spec, err := changes[index].After.Pods()
	if err != nil {
		return nil, false, err
	}
	pods, err := j.podsOf(ctx, changes[index].After)
	for _, pod := range pods {
		if cluster.PodReady(&pod) {
			return trial.CoreDNS(ctx, j.Session.Hosts, pod.Spec.NodeName, spec)
		}
	}
	return nil, false, err
}
