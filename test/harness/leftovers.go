//go:build e2e && linux

package harness

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/operation"
)

// ExpectNoLeftovers fails the test if anything that a run makes for its own use is still in the cluster or on the
// nodes.
func (r *Rig) ExpectNoLeftovers(tb testing.TB, nodes ...int) {
	tb.Helper()
	objects := r.Kubectl(tb, "get", "pods,secrets,configmaps,leases", "--all-namespaces", "-o", "name")
	for object := range strings.Lines(objects) {
		if strings.Contains(object, "/cpjoin") && !strings.Contains(object, "/cpjoin-webhook") &&
			!strings.Contains(object, operation.HistoryName) ||
			strings.Contains(object, "bootstrap-token") || strings.Contains(object, "kubeadm-certs") {
			tb.Errorf("left in the cluster: %s", object)
		}
	}
	for _, node := range nodes {
		// systemd remembers a unit that it loaded at boot until it is reloaded. Its file would be found.
		// A relay lasts as long as its clients keep their connections; ExpectNoRelay is for that.
		found := r.Shell(tb, node, `
			find /etc /var/lib /tmp /var/tmp /run /root -xdev \( -path /var/lib/containerd -o -path /run/containerd -o -path /var/lib/kubelet/pods \) -prune -o \
				\( -name '*cpjoin*' ! -name '*cpjoin-api-relay-*' ! -path /etc/kubernetes/cpjoin -o -name 'kubeadm-*dryrun*' \) -print 2>/dev/null || true
			systemctl list-units --all --no-legend 'cpjoin*' | grep -v -e ' loaded  *inactive  *dead ' -e cpjoin-api-relay- || true
			{ nft list tables; iptables-save; } 2>/dev/null | grep cpjoin || true`)
		if found != "" {
			tb.Errorf("left on n%d:\n%s", node, found)
		}
	}
}

// ExpectNoRelay waits for the node's relays to end, once the API server to which they led has stopped.
func (r *Rig) ExpectNoRelay(tb testing.TB, node int) {
	tb.Helper()
	Eventually(tb, func() error {
		if units := r.Shell(tb, node, "systemctl list-units --all --no-legend 'cpjoin-api-relay-*'"); units != "" {
			return fmt.Errorf("left on n%d:\n%s", node, units)
		}
		return nil
	})
}
