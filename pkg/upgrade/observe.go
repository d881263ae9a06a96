package upgrade

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/addon"
	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

const kubeletConfigMap, kubeletConfigKey = "kubelet-config", "kubelet"

// observe reads what else the API server can tell.
func (j *job) observe(ctx context.Context) (err error) {
	j.stored.Cluster = j.State.Config.Text
	j.journal, err = operation.EntriesOf[journalEntry](j.Session.Journal, verb)
	if err != nil {
		return err
	}
	kubelet, err := j.configMap(ctx, kubeletConfigMap)
	if err != nil {
		return err
	}
	j.stored.Kubelet = kubelet.Data[kubeletConfigKey]
	j.earlierKubeletConfigs = await.OnceValues(func() ([]map[string]string, error) {
		return cluster.KubeletConfigBackups(ctx, j.Session.Client)
	})
	if err := j.readProxyConfig(ctx); err != nil {
		return err
	}
	j.addOns, err = j.readAddOns(ctx)
	if err != nil {
		return err
	}
	if err := j.State.AddWorkers(ctx, j.Session.Client); err != nil {
		return err
	}
	j.chooseNodes()
	// An upgrade finishes a change of the configuration, but not the other way round.
	finished := filter.Where(slices.Collect(maps.Keys(j.journal.Left)), func(name string) bool {
		return !j.options.KeepVersions || j.journal.Left[name].KeepsVersions
	})
	findings := slices.Concat(check.ManagedElsewhere(j.State), check.RootlessGateOn(j.State.Config),
		j.journal.Others(finished...))
	if j.onlyLooks && j.options.KeepVersions {
		findings = findings.AsWarnings()
	}
	j.Report(findings)
	return nil
}

// readProxyConfig also finds the documents that replace stored ones, which only a change of the configuration reads.
func (j *job) readProxyConfig(ctx context.Context) error {
	if !j.options.KeepVersions {
		return nil
	}
	proxy, err := kube.ConfigMapOrEmpty(ctx, j.Session.Client, metav1.NamespaceSystem, proxyName)
	if err != nil {
		return fmt.Errorf("reading ConfigMap kube-system/%s: %w", proxyName, err)
	}
	given := j.options.Config.documents
	j.stored.Proxy = proxy.Data[addon.ProxyConfigKey]
	j.next.Kubelet, j.next.Proxy = wanted(j.stored.Kubelet, given.Kubelet), wanted(j.stored.Proxy, given.Proxy)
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
				"an earlier run has not finished with this node, and may have left it cordoned",
				"run it again with this node included"))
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
		n.job.Report(check.NodeSkipped.Warn(n.Name, "it runs Windows, where no helper pod can run, so it is skipped",
			"bring it up to date with kubeadm afterwards"))
	case !n.Ready():
		n.job.Report(check.NodeSkipped.Warn(n.Name, "it is not Ready, so it is skipped",
			"run the command again once it is back"))
	default:
		return false
	}
	return true
}
