package sweep

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/cpjoin/cpjoin/pkg/admission"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/webhook/internal/report"
)

func (s *Sweeper) sweepPods(ctx context.Context) {
	selector := fmt.Sprintf("%s=%s,%s in (%s,%s)",
		kubeadm.TierLabel, kubeadm.ControlPlaneTier, kubeadm.ComponentLabel, kubeadm.APIServer, kubeadm.Etcd)
	keys, left := newQueue(), outstanding{}
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewFilteredListWatchFromClient(s.client.CoreV1().RESTClient(), "pods",
			metav1.NamespaceSystem,
			func(options *metav1.ListOptions) { options.LabelSelector = selector }),
		ObjectType: &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    keys.addObject,
			UpdateFunc: func(_, pod any) { keys.addObject(pod) },
			DeleteFunc: keys.addObject,
		},
	})
	go informer.RunWithContext(ctx)

	keys.work(ctx, callTimeout, func(ctx context.Context, key string) error {
		object, exists, err := store.GetByKey(key)
		if err != nil || !exists {
			left.set(key, "")
			return err
		}
		pod := object.(*corev1.Pod)
		decision := s.Policy.SweepPod(pod)
		if decision.Action != admission.Set {
			if left.set(key, decision.Reason) {
				s.Reporter.Report(report.Sweep, report.Pod(pod), decision)
			}
			return nil
		}
		patch, err := annotationPatch(pod, decision)
		if err != nil {
			return err
		}
		if _, err := s.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch,
			metav1.PatchOptions{}); err != nil {
			return err
		}
		s.Reporter.Report(report.Sweep, report.Pod(pod), decision)
		return nil
	})
}
