package endpoint

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// proxyID is the end of the pod's UID, so that one for each of 5,000 nodes fits the journal.
func proxyID(pod *corev1.Pod) string {
	const length = 12
	return string(pod.UID[max(0, len(pod.UID)-length):])
}

// findOldProxies is for a ConfigMap that names the new endpoint already. If the run that changed it did not get to
// list the pods, all are taken for old.
func (j *job) findOldProxies(ctx context.Context) error {
	listed, moving := sets.New(j.interrupted.OldProxies...), sets.New[string]()
	for _, n := range slices.Concat(j.controlPlane, j.workers) {
		if n.restartsKubelet() {
			moving.Insert(n.Name)
		}
	}
	unlisted := j.proxy.stale && j.interrupted.OldProxies == nil
	old, renewed, behind := sets.New[string](), sets.New[string](), sets.New[string]()
	err := j.eachProxy(ctx, fields.Everything(), func(pod *corev1.Pod) {
		switch {
		case unlisted || listed.Has(proxyID(pod)) || moving.Has(pod.Spec.NodeName):
			old.Insert(proxyID(pod))
			behind.Insert(pod.Spec.NodeName)
		case cluster.PodReady(pod):
			renewed.Insert(pod.Spec.NodeName)
		}
	})
	j.proxy.old, j.proxy.renewed = old, renewed.Difference(behind)
	return err
}

// listProxiesSteps follow the ConfigMap's change. A pod that comes after the list has read the new address, which
// no timestamp could show: they have whole seconds, and come from several clocks.
func (j *job) listProxiesSteps() []operation.Step {
	if j.proxy.daemonSet == nil || j.proxy.old != nil {
		return nil
	}
	return []operation.Step{{
		Description: "note kube-proxy's old pods in the journal", Bookkeeping: true,
		Do: func(ctx context.Context) error {
			old := sets.New[string]()
			err := j.eachProxy(ctx, fields.Everything(), func(pod *corev1.Pod) { old.Insert(proxyID(pod)) })
			if err != nil {
				return err
			}
			j.proxy.old = old
			return j.journal.Record(ctx, operation.WholeCluster, j.entry())
		},
	}}
}
