package upgrade

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

const kubeletConfigMap, kubeletConfigKey = "kubelet-config", "kubelet"

// observe reads what the API server can tell.
func (j *job) observe(ctx context.Context) (goOn bool, err error) {
	j.state, err = cluster.Observe(ctx, j.session.Client)
	if err != nil {
		return false, err
	}
	j.report(check.Unsupported(j.state))
	if j.blocked() {
		return false, nil
	}
	j.storedConfig = j.state.Config.Text
	j.unfinished, err = operation.Unfinished[journalEntry](j.session.Journal, verb)
	if err != nil {
		return false, err
	}
	kubelet, err := j.configMap(ctx, kubeletConfigMap)
	if err != nil {
		return false, err
	}
	j.kubeletConfig = kubelet.Data[kubeletConfigKey]
	j.addOns, err = j.readAddOns(ctx)
	if err != nil {
		return false, err
	}
	all, err := cluster.AllNodes(ctx, j.session.Client)
	if err != nil {
		return false, err
	}
	j.chooseNodes(all)
	j.report(check.ManagedElsewhere(j.state), check.RootlessGateOn(j.state.Config),
		j.session.Journal.Others(verb, slices.Collect(maps.Keys(j.unfinished))))
	return !j.blocked(), nil
}

func (j *job) configMap(ctx context.Context, name string) (*corev1.ConfigMap, error) {
	configMap, err := retry.Value(ctx, func(ctx context.Context) (*corev1.ConfigMap, error) {
		return j.session.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
	})
	if err != nil {
		return nil, fmt.Errorf("reading ConfigMap kube-system/%s: %w", name, err)
	}
	return configMap, nil
}

func (j *job) chooseNodes(all []corev1.Node) {
	for i := range all {
		name := all[i].Name
		if j.state.Nodes[name] == nil {
			j.state.Nodes[name] = &cluster.Node{Node: &all[i]}
		}
		n := &node{job: j, Node: j.state.Nodes[name]}
		n.controlPlane = len(n.Pods) > 0 || n.HasLabel(kubeadm.ControlPlaneRole)
		n.result = NodeResult{Name: name, Role: n.role(), Kubelet: n.Status.NodeInfo.KubeletVersion}
		n.chosen = n.asked() && !n.passedOver()
		if _, left := j.unfinished[name]; left && !n.chosen {
			j.report(check.InterruptedOperation.Warn(name, "an earlier upgrade has not finished with this node, and may have left it cordoned", "run the upgrade again with this node included"))
		}
		j.nodes = append(j.nodes, n)
	}
	for _, name := range j.options.Nodes {
		if j.state.Nodes[name] == nil {
			j.report(check.CannotEnter(j.state, name))
		}
	}
	if !slices.ContainsFunc(j.nodes, (*node).asked) {
		j.report(check.NodeUnknown.Block("", "no node is chosen", "compare --nodes, --selector and --control-plane-only with `kubectl get nodes --show-labels`"))
	}
}

func (n *node) asked() bool {
	return (n.controlPlane || !n.options.ControlPlaneOnly) &&
		(len(n.options.Nodes) == 0 || slices.Contains(n.options.Nodes, n.Name)) &&
		(n.options.Selector == nil || n.options.Selector.Matches(labels.Set(n.Labels)))
}

// passedOver reports a worker that cannot be worked on. Whether it may stay behind is for the skew check.
func (n *node) passedOver() bool {
	switch {
	case n.controlPlane:
		return false
	case n.Status.NodeInfo.OperatingSystem == "windows" || n.Labels[corev1.LabelOSStable] == "windows":
		n.report(check.NodeSkipped.Warn(n.Name, "it runs Windows, which cpjoin cannot enter, so it is skipped", "upgrade it with kubeadm afterwards"))
	case !n.Ready():
		n.report(check.NodeSkipped.Warn(n.Name, "it is not Ready, so it is skipped", "run the upgrade again once it is back"))
	default:
		return false
	}
	return true
}
