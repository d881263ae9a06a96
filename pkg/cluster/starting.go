package cluster

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/retry"
)

// A kubelet reports every 10 s.
const startPatience = 25 * time.Second

// awaitStartingKubelets gives kubelets that have only just started the time to report again,
// and updates their Nodes' conditions.
// Such a node would otherwise be refused, skipped, or taken for dead.
func awaitStartingKubelets(ctx context.Context, client kubernetes.Interface, nodes []*Node) {
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	for _, node := range nodes {
		if !justStarted(node.Object) {
			continue
		}
		// If it stays so, the checks say that it is not Ready.
		_ = retry.Until(ctx, func(ctx context.Context) error {
			now, err := client.CoreV1().Nodes().Get(ctx, node.Name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			node.Object.Status.Conditions = now.Status.Conditions
			if justStarted(node.Object) {
				return errors.New("its kubelet is starting")
			}
			return nil
		})
	}
}

func justStarted(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionFalse &&
			(strings.Contains(condition.Message, "may not have completed yet") ||
				strings.Contains(condition.Message, "has yet to be successful"))
	})
}
