package cluster

import (
	"context"
	"errors"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// SearchPermissions lists what SearchSystem needs.
func SearchPermissions() []Permission {
	const system = metav1.NamespaceSystem
	return []Permission{
		{Verbs: []string{"list"}, Resource: "configmaps", Namespace: system},
		{Verbs: []string{"list"}, Group: "apps", Resource: "deployments", Namespace: system},
		{Verbs: []string{"list"}, Group: "apps", Resource: "statefulsets", Namespace: system},
		{Verbs: []string{"list"}, Group: "batch", Resource: "cronjobs", Namespace: system},
	}
}

// SearchSystem visits the ConfigMaps and workloads of kube-system in which an API server's address may be written.
// DaemonSets are left to the caller, who may want those of all namespaces.
func SearchSystem(
	ctx context.Context, client kubernetes.Interface, configMap func(*corev1.ConfigMap),
	workload func(kind string, object metav1.ObjectMeta, pod corev1.PodSpec),
) error {
	const system = metav1.NamespaceSystem
	all := metav1.ListOptions{}
	return errors.Join(
		kube.Each(ctx, client.CoreV1().ConfigMaps(system).List, all, func(o *corev1.ConfigMap) {
			// kubeadm-config, its backups and the journal are records, which no client connects by.
			if !strings.HasPrefix(o.Name, kubeadm.ConfigMapName) && !strings.HasPrefix(o.Name, "cpjoin-") {
				configMap(o)
			}
		}),
		kube.Each(ctx, client.AppsV1().Deployments(system).List, all, func(o *appsv1.Deployment) {
			workload("Deployment", o.ObjectMeta, o.Spec.Template.Spec)
		}),
		kube.Each(ctx, client.AppsV1().StatefulSets(system).List, all, func(o *appsv1.StatefulSet) {
			workload("StatefulSet", o.ObjectMeta, o.Spec.Template.Spec)
		}),
		kube.Each(ctx, client.BatchV1().CronJobs(system).List, all, func(o *batchv1.CronJob) {
			workload("CronJob", o.ObjectMeta, o.Spec.JobTemplate.Spec.Template.Spec)
		}),
	)
}
