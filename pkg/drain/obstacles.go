package drain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/kube"
)

const podsNamed = 5

// Obstacles reports what would block the drain of each node. It reads the pods and the budgets once, in
// pages, however many nodes there are.
func Obstacles(
	ctx context.Context, client kubernetes.Interface, nodes []string, options Options,
) (check.Findings, error) {
	if len(nodes) == 0 {
		return nil, nil
	}
	all, err := readBudgets(ctx, client, metav1.NamespaceAll)
	if err != nil {
		return nil, fmt.Errorf("listing the PodDisruptionBudgets: %w", err)
	}
	selection := metav1.ListOptions{LabelSelector: notOurPods}
	if len(nodes) == 1 {
		selection.FieldSelector = fields.OneTermEqualSelector("spec.nodeName", nodes[0]).String()
	}
	drained, found := sets.New(nodes...), obstacles{}
	err = kube.Each(ctx, client.CoreV1().Pods(metav1.NamespaceAll).List, selection, func(pod *corev1.Pod) {
		if drained.Has(pod.Spec.NodeName) && !kube.OutlastsDrain(pod) && !ending(pod) {
			found.add(pod, append(refusals(pod, options), all.objections(pod)...)...)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("listing the pods: %w", err)
	}
	return found.findings(), nil
}

// reason is why a pod cannot be evicted.
type reason struct {
	why, cure string
	// passing means that waiting may be enough.
	passing bool
}

func refusals(pod *corev1.Pod, options Options) []reason {
	if ending(pod) {
		return nil
	}
	var reasons []reason
	if !options.DeleteEmptyDirData &&
		slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.EmptyDir != nil }) {
		reasons = append(reasons, reason{
			why:  "the data in an emptyDir volume would be lost",
			cure: "pass --delete-emptydir-data if that data may go",
		})
	}
	if !options.Force && metav1.GetControllerOf(pod) == nil {
		reasons = append(reasons, reason{
			why:  "no controller would make a replacement",
			cure: "move such pods yourself, or pass --force-drain to lose them",
		})
	}
	return reasons
}

func ending(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil || kube.PodEnded(pod)
}

func nameOf(object metav1.Object) string { return object.GetNamespace() + "/" + object.GetName() }

// obstacles gathers the pods that one reason holds on one node.
type obstacles map[obstacle][]string

type obstacle struct {
	node string
	reason
}

func (o obstacles) add(pod *corev1.Pod, reasons ...reason) {
	for _, reason := range reasons {
		key := obstacle{pod.Spec.NodeName, reason}
		o[key] = append(o[key], nameOf(pod))
	}
}

func (o obstacles) findings() check.Findings {
	var findings check.Findings
	for obstacle, pods := range o {
		report := check.DrainBlocked.Block
		if obstacle.passing {
			report = check.DrainBlocked.Warn
		}
		findings = append(findings,
			report(obstacle.node, listPods(pods)+" cannot be evicted: "+obstacle.why, obstacle.cure)...)
	}
	slices.SortFunc(findings, func(a, b check.Finding) int {
		return cmp.Or(strings.Compare(a.Node, b.Node), strings.Compare(a.Problem, b.Problem))
	})
	return findings
}

func listPods(pods []string) string {
	slices.Sort(pods)
	switch {
	case len(pods) == 1:
		return "pod " + pods[0]
	case len(pods) > podsNamed:
		return fmt.Sprintf("pods %s and %d more", strings.Join(pods[:podsNamed], ", "), len(pods)-podsNamed)
	}
	return "pods " + strings.Join(pods, ", ")
}
