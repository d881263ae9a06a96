//go:build e2e && linux

// Package recovery runs the commands of docs/recovery.md, as they stand on the page,
// on clusters that are really broken.
package recovery

import (
	"errors"
	"fmt"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

// Garbage, because a member that came back empty could be refilled by the one that is left.
const ruinEtcd = `
pid=$(ss -Htlnp 'sport = 2380' | grep -oP 'pid=\K\d+')
kill -STOP $pid
shred -n 1 -s 1M /var/lib/etcd/member/snap/db /var/lib/etcd/member/wal/*.wal
kill -KILL $pid`

func TestRestoreAfterQuorumIsLost(t *testing.T) {
	up(t, lab.Options{Workers: 2}).testLostQuorum(t)
}

// The snapshot is of a cluster with one member, in the middle of the run that gave it two more.
// At the end n3 is demoted, and the snapshot of that run is returned.
func (r rig) testLostQuorum(t *testing.T) (beforeDemotion string) {
	r.Kubectl(t, "create", "configmap", "before", "--from-literal=text=größer 大")
	snapshot := r.change(t, "node", "n2", "n3")
	r.Kubectl(t, "delete", "configmap", "before")
	r.Kubectl(t, "create", "configmap", "after")
	last, err := r.Etcd(t, 1).Get(t.Context(), "any")
	harness.Must(t, err)

	r.Shell(t, 2, ruinEtcd)
	r.Shell(t, 3, ruinEtcd)
	r.expectNoWrites(t)
	r.Plugin(t, "status", "--timeout=3s").Exits(2)

	r.restoreSnapshot(t, snapshot, "restore-1", 1, 2, 3)
	r.follow(t, "Nodes promoted since the snapshot", onWorkstation, "NODES=n2 n3")
	r.awaitHealth(t, "n1", "n2", "n3")

	r.expectConfigMaps(t, "before")
	harness.ExpectContains(t, r.Kubectl(t, "get", "configmap", "before", "-o", "jsonpath={.data.text}"), "größer 大")
	if _, err := r.Etcd(t, 1).Get(t.Context(), "any",
		clientv3.WithRev(last.Header.Revision)); !errors.Is(err, rpctypes.ErrCompacted) {
		t.Errorf("a client that resumes from before the restore gets %v, want to be told to list again", err)
	}
	r.Shell(t, 1, "test -s /var/lib/restore-1/old-member/snap/db")
	harness.Eventually(t, func() error {
		if left := r.Kubectl(t, "get", "pods", "--all-namespaces", "-l", "cpjoin.github.io/run",
			"-o", "name"); left != "" {
			return fmt.Errorf("helper pods are left: %s", left)
		}
		return nil
	})

	beforeDemotion = r.change(t, "remove", "n3")
	r.ExpectVoters(t, 1, "n1", "n2")
	return beforeDemotion
}
