package upgrade

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

const kubeletConfigMap, kubeletConfigKey = "kubelet-config", "kubelet"

// observe reads what else the API server can tell.
func (j *job) observe(ctx context.Context) (err error) {
	j.storedConfig = j.State.Config.Text
	j.journal, err = operation.EntriesOf[journalEntry](j.Session.Journal, verb)
	if err != nil {
		return err
	}
	kubelet, err := j.configMap(ctx, kubeletConfigMap)
	if err != nil {
		return err
	}
	j.kubeletConfig = kubelet.Data[kubeletConfigKey]
	j.addOns, err = j.readAddOns(ctx)
	if err != nil {
		return err
	}
	if err := j.State.AddWorkers(ctx, j.Session.Client); err != nil {
		return err
	}
	j.chooseNodes()
	j.Report(check.ManagedElsewhere(j.State), check.RootlessGateOn(j.State.Config),
		j.journal.Others(slices.Collect(maps.Keys(j.journal.Left))...))
	return nil
}

func (j *job) configMap(ctx context.Context, name string) (*corev1.ConfigMap, error) {
	configMap, err := kube.Get(ctx, j.Session.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem), name)
	if err != nil {
		return nil, fmt.Errorf("reading ConfigMap kube-system/%s: %w", name, err)
	}
	return configMap, nil
}

func (j *job) chooseNodes() {
	for _, observed := range j.State.Sorted() {
		n, name := &node{job: j, Node: observed}, observed.Name
		n.result = NodeResult{Name: name, Role: n.role(), Kubelet: n.KubeletVersion()}
		n.chosen = n.asked() && !n.passedOver()
		if _, left := j.journal.Left[name]; left && !n.chosen {
			j.Report(check.InterruptedOperation.Warn(name,
				"an earlier upgrade has not finished with this node, and may have left it cordoned",
				"run the upgrade again with this node included"))
		}
		j.nodes = append(j.nodes, n)
	}
	j.Report(check.UnknownNodes(j.State, j.options.Nodes))
	if !slices.ContainsFunc(j.nodes, (*node).asked) {
		j.Report(check.NodeUnknown.Block("", "no node is chosen",
			"compare --nodes, --selector and --control-plane-only with `kubectl get nodes --show-labels`"))
	}
}

func (n *node) asked() bool {
	return n.job.options.Has(n.Node) && (n.RunsAPIServer() || !n.job.options.ControlPlaneOnly)
}

// passedOver reports a worker that cannot be worked on. Whether it may stay behind is for the skew check.
func (n *node) passedOver() bool {
	switch {
	case n.RunsAPIServer():
		return false
	case n.RunsWindows():
		n.job.Report(check.NodeSkipped.Warn(n.Name, "it runs Windows, which cpjoin cannot enter, so it is skipped",
			"upgrade it with kubeadm afterwards"))
	case !n.Ready():
		n.job.Report(check.NodeSkipped.Warn(n.Name, "it is not Ready, so it is skipped",
			"run the upgrade again once it is back"))
	default:
		return false
	}
	return true
}
