package upgrade

import (
	"context"
	"fmt"
	"time"

	"github.com/coredns/corefile-migration/migration"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cpjoin/cpjoin/internal/retry"
	"github.com/cpjoin/cpjoin/pkg/trial"
)

const proxyName, dnsName, corefileKey = "kube-proxy", "coredns", "Corefile"

// addOns holds the images of kubeadm's add-ons. One that the cluster does without, or that the user skips, has none.
type addOns struct{ proxy, dns string }

func (j *job) readAddOns(ctx context.Context) (addOns, error) {
	var found addOns
	apps, options := j.session.Client.AppsV1(), j.options.Config.optionsFor(true)
	proxy, err := retry.Value(ctx, func(ctx context.Context) (*appsv1.DaemonSet, error) {
		return apps.DaemonSets(metav1.NamespaceSystem).Get(ctx, proxyName, metav1.GetOptions{})
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return found, fmt.Errorf("reading kube-proxy: %w", err)
	} else if err == nil && !options.skips("addon/"+proxyName) && proxy.Labels["app.kubernetes.io/managed-by"] == "" {
		found.proxy = proxy.Spec.Template.Spec.Containers[0].Image
	}
	deployments, err := retry.Value(ctx, func(ctx context.Context) (*appsv1.DeploymentList, error) {
		return apps.Deployments(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + dnsName})
	})
	if err != nil {
		return found, fmt.Errorf("reading CoreDNS: %w", err)
	}
	for _, dns := range deployments.Items {
		// One that Helm or the like manages is not kubeadm's to overwrite.
		if !options.skips("addon/"+dnsName) && dns.Labels["app.kubernetes.io/managed-by"] == "" {
			found.dns = dns.Spec.Template.Spec.Containers[0].Image
		}
	}
	return found, nil
}

// at gives the add-ons' images after a hop.
func (a addOns) at(h *hop) addOns {
	if a.proxy != "" {
		a.proxy = h.images.Proxy
	}
	if a.dns != "" {
		a.dns = h.images.DNS
	}
	return a
}

func (j *job) checkCorefile(ctx context.Context) error {
	image := j.addOns.at(j.lastHop()).dns
	if image == "" || image == j.addOns.dns || !j.updatesCluster(j.lastHop()) {
		return nil
	}
	return j.note(trial.Corefile(ctx, j.session.Client, image))
}

// corefileAtRisk returns the Corefile if kubeadm would overwrite it. It does that to any that has the shape of
// a default one, even with another upstream or cache time.
func (j *job) corefileAtRisk(ctx context.Context) (string, error) {
	if saved := j.unfinished[wholeCluster].Corefile; saved != "" || j.addOns.dns == "" {
		return saved, nil
	}
	configMap, err := j.configMap(ctx, dnsName)
	if apierrors.IsNotFound(err) || err == nil && !migration.Default("", configMap.Data[corefileKey]) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	return configMap.Data[corefileKey], nil
}

func (j *job) restoreCorefile(ctx context.Context, saved string) error {
	if saved == "" {
		return nil
	}
	configMaps, replaced := j.session.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem), false
	err := retry.Call(ctx, func(ctx context.Context) error {
		configMap, err := configMaps.Get(ctx, dnsName, metav1.GetOptions{})
		if err != nil || configMap.Data[corefileKey] == saved || !migration.Default("", configMap.Data[corefileKey]) {
			return err
		}
		configMap.Data[corefileKey], replaced = saved, true
		_, err = configMaps.Update(ctx, configMap, metav1.UpdateOptions{})
		return err
	})
	if err != nil || !replaced {
		return err
	}
	// Pods that kubeadm has just started have read its file.
	restart := fmt.Appendf(nil, `{"spec":{"template":{"metadata":{"annotations":{"kubectl.kubernetes.io/restartedAt":%q}}}}}`, time.Now().Format(time.RFC3339))
	return retry.Call(ctx, func(ctx context.Context) error {
		_, err := j.session.Client.AppsV1().Deployments(metav1.NamespaceSystem).Patch(ctx, dnsName, types.MergePatchType, restart, metav1.PatchOptions{})
		return err
	})
}
