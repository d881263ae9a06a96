package status

import (
	"context"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// etcd writes this every 5 s for each member that it cannot reach.
var missedMember = regexp.MustCompile(`prober detected unhealthy status.*"remote-peer-id": ?"([0-9a-f]+)"`)

// askMissedMembers reads etcd's last lines, the only trace outside a node of a dead member whose Node was deleted.
func askMissedMembers(ctx context.Context, client kubernetes.Interface, node, pod string) []string {
	// Without them, the report still says that etcd's own view was not seen.
	log, _ := client.CoreV1().RESTClient().Get().Resource("nodes").Name(node).SubResource("proxy").
		Suffix("containerLogs", metav1.NamespaceSystem, pod, kubeadm.Etcd).Param("sinceSeconds", "7").Param("tailLines",
		"500").
		SetHeader("Accept", "text/plain, */*").MaxRetries(0).DoRaw(ctx)
	return missedMembers(log)
}

func missedMembers(log []byte) []string {
	var ids []string
	for _, match := range missedMember.FindAllSubmatch(log, -1) {
		ids = append(ids, string(match[1]))
	}
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

// unaccountedMembers is how many members a healthy one misses, beyond those of the nodes whose etcd is not ready.
func (s *survey) unaccountedMembers() int {
	most := 0
	for _, n := range s.nodes {
		if s.componentCondition(n, kubeadm.Etcd) == Ready {
			most = max(most, len(n.missedMembers))
		}
	}
	return max(most-(len(s.nodes)-s.countReady(kubeadm.Etcd)), 0)
}
