package join

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

var controlPlaneTaint = corev1.Taint{Key: kubeadm.ControlPlaneRole, Effect: corev1.TaintEffectNoSchedule}

// labelsAndTaint is what a promotion adds to the Node object.
type labelsAndTaint struct {
	Labels []string      `json:"labels,omitempty"`
	Taint  *corev1.Taint `json:"taint,omitempty"`
}

// chooseLabelsAndTaint follows the peers: the node is tainted, or kept out of load balancers, if any of them is.
func (c *candidate) chooseLabelsAndTaint() {
	wanted := labelsAndTaint{Labels: []string{kubeadm.ControlPlaneRole}}
	if slices.ContainsFunc(c.job.peers, func(p *peer) bool { return p.HasLabel(corev1.LabelNodeExcludeBalancers) }) {
		wanted.Labels = append(wanted.Labels, corev1.LabelNodeExcludeBalancers)
	}
	for _, p := range c.job.peers {
		for _, taint := range p.Object.Spec.Taints {
			if taint.Key == kubeadm.ControlPlaneRole && wanted.Taint == nil && !c.job.options.NoTaint {
				wanted.Taint = &corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect}
			}
		}
	}
	// NoExecute would evict the node's workloads.
	if wanted.Taint != nil && wanted.Taint.Effect == corev1.TaintEffectNoExecute {
		wanted.Taint = new(controlPlaneTaint)
	}
	if !c.resumed {
		c.record.Added.Labels = slices.DeleteFunc(slices.Clone(wanted.Labels), c.HasLabel)
		if wanted.Taint != nil && !slices.ContainsFunc(c.Object.Spec.Taints, sameTaint(wanted.Taint)) {
			c.record.Added.Taint = wanted.Taint
		}
	}
}

func sameTaint(taint *corev1.Taint) func(corev1.Taint) bool {
	return func(other corev1.Taint) bool { return other.MatchTaint(taint) }
}

func (c *candidate) mark(ctx context.Context) error {
	return kube.EditNode(ctx, c.job.Session.Client, c.Name, func(node *corev1.Node) {
		for _, label := range c.record.Added.Labels {
			metav1.SetMetaDataLabel(&node.ObjectMeta, label, "")
		}
		if taint := c.record.Added.Taint; taint != nil && !slices.ContainsFunc(node.Spec.Taints, sameTaint(taint)) {
			node.Spec.Taints = append(node.Spec.Taints, *taint)
		}
		// Without this gate, kubeadm cannot upgrade or reset a control-plane node that lacks the annotation.
		if !c.job.release.GateEnabled(kubeadm.GateNodeLocalCRISocket, c.config().FeatureGates) &&
			node.Annotations[kubeadm.CRISocketAnnotation] == "" {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, kubeadm.CRISocketAnnotation, c.identity.CRISocket)
		}
	})
}

func (c *candidate) unmark(ctx context.Context) error {
	return kube.EditNode(ctx, c.job.Session.Client, c.Name, func(node *corev1.Node) {
		for _, label := range c.record.Added.Labels {
			delete(node.Labels, label)
		}
		if taint := c.record.Added.Taint; taint != nil {
			node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, sameTaint(taint))
		}
	})
}
