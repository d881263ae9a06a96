//go:build e2e && matrix && linux

package lifecycle

import (
	"testing"

	"github.com/cpjoin/cpjoin/pkg/status"
	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

// TestMatrixStatus has IPv6 and external etcd, and waits for what takes Kubernetes a while to notice.
func TestMatrixStatus(t *testing.T) {
	r := rig{harness.Up(t, lab.Options{ControlPlanes: 3, IPv6: true, ExternalEtcd: true})}
	r.DiagnoseOnFailure(t)
	deep := r.awaitStatus(t, wellAndSeen, "--deep")
	r.Plugin(t, "status", "--deep").Says("with external etcd", "Survives:   0 failures: etcd has 1 of 1 voters")
	if len(deep.OtherEtcdMembers) != 1 || !deep.OtherEtcdMembers[0].Leader || len(deep.Nodes[0].Components) != 3 {
		t.Errorf("--deep says %+v", deep)
	}
	reader := r.account(t, "status-reader", readerRule)
	r.awaitStatus(t, func(s statusResult) error { return s.finds(0) }, reader...)
	// The reader may not watch.
	lists, polled := r.watchEndpoints(t), r.watchEndpoints(t, reader...)
	lists.await(1, 2, 3)
	polled.await(1, 2, 3)

	r.Shell(t, 2, "mv /etc/kubernetes/manifests/kube-scheduler.yaml /root")
	harness.Must(t, r.Node(3).PowerOff(t.Context()))
	lists.await(1, 2)
	polled.await(1, 2)
	down := r.awaitStatus(t, func(s statusResult) error {
		return s.finds(1, "blocking mirror-pod-missing:n2", "blocking node-not-ready:n3")
	})
	if down.Nodes[2].Condition != status.NotReady || down.Tolerance.Failures != 0 {
		t.Errorf("status says %+v and %+v", down.Nodes[2], down.Tolerance)
	}
	r.awaitStatus(t, func(s statusResult) error {
		return s.finds(1, "blocking manifest-missing:n2", "blocking node-not-ready:n3")
	}, "--deep")
	r.Plugin(t, "status").Exits(1).Says("kubectl cpjoin remove n3")
	r.ExpectNoLeftovers(t, 1, 2)
}
