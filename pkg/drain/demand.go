package drain

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/kube"
)

// What a budget allows when all is well changes only as its workload is scaled.
const budgetsLifetime = time.Minute

// Demand is what a node's drain asks of each PodDisruptionBudget, by namespace and name.
type Demand map[string]Share

// Share is how many of a budget's pods a drain evicts, and how many it lets go at once when all are healthy.
type Share struct{ Pods, Allowed int }

// Budgets tells the demands of drains. It is safe for concurrent use.
type Budgets struct {
	Client kubernetes.Interface

	mutex await.Mutex
	all   budgets
	read  time.Time
}

// Demand looks at the pods that are on the node now.
func (b *Budgets) Demand(ctx context.Context, node string) (Demand, error) {
	all, err := b.current(ctx)
	if err != nil || len(all) == 0 {
		return nil, err
	}
	demand := Demand{}
	// From the API server's cache, which has an index by node.
	onNode := metav1.ListOptions{
		LabelSelector: notOurPods, FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String(),
		ResourceVersion: "0",
	}
	err = kube.Each(ctx, b.Client.CoreV1().Pods(metav1.NamespaceAll).List, onNode, func(pod *corev1.Pod) {
		if kube.OutlastsDrain(pod) || ending(pod) {
			return
		}
		for _, budget := range all.covering(pod) {
			demand[nameOf(budget)] = Share{
				Pods:    demand[nameOf(budget)].Pods + 1,
				Allowed: int(budget.Status.ExpectedPods - budget.Status.DesiredHealthy),
			}
		}
	})
	if err != nil {
		return nil, fmt.Errorf("listing the pods of %s: %w", node, err)
	}
	return demand, nil
}

func (b *Budgets) current(ctx context.Context) (budgets, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.all != nil && time.Since(b.read) < budgetsLifetime {
		return b.all, nil
	}
	all, err := readBudgets(ctx, b.Client, metav1.NamespaceAll)
	if err != nil {
		return nil, fmt.Errorf("listing the PodDisruptionBudgets: %w", err)
	}
	b.all, b.read = all, time.Now()
	return all, nil
}
