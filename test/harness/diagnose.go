//go:build e2e && linux

package harness

import (
	"context"
	"testing"
	"time"
)

const diagnoseNode = `
journalctl --no-pager --output=short-precise --lines=25 --unit=kubelet | cut -c 1-300
echo '--- cpjoin units'
journalctl --no-pager --output=short-precise --lines=40 --unit='cpjoin*' 2>&1 | cut -c 1-300
echo '--- guards'
find /var/lib/cpjoin -maxdepth 3 -type f \( -name state -o -name '*log' \) -exec tail -v -n 20 {} + 2>/dev/null
echo '--- processes'
ps -o pid,etimes,comm -C kubelet,etcd,kube-apiserver,kube-controller,kube-scheduler
grep -s ' image: ' /etc/kubernetes/manifests/*.yaml
true`

// DiagnoseOnFailure logs the state of the cluster and its nodes if the test fails, before the cluster goes.
func (r *Rig) DiagnoseOnFailure(tb testing.TB) {
	tb.Cleanup(func() {
		if !tb.Failed() {
			return
		}
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		listing, err := r.Command(ctx, "kubectl", "get", "nodes,pods,poddisruptionbudgets", "--all-namespaces",
			"-o", "wide", "--request-timeout=5s").CombinedOutput()
		tb.Logf("the cluster at %s (error: %v):\n%s", time.Now().Format(time.TimeOnly), err, listing)
		for _, node := range r.Nodes() {
			report, err := r.Node(node).Run(ctx, "sh", "-c", diagnoseNode)
			tb.Logf("n%d (error: %v):\n%s", node, err, report)
		}
	})
}
