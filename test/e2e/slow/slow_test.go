//go:build e2e && matrix && linux

// Package slow runs the commands on a node that is slow, and on a database that is large.
package slow

import (
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

const next = "1.34.3"

func upgrade(t *testing.T, r *harness.Rig, flags ...string) {
	command := []string{"upgrade", "apply", "v" + next, "--yes", "--mirror=" + r.Mirror(t, next)}
	r.Plugin(t, append(command, flags...)...).Exits(0)
	for _, node := range r.Nodes() {
		r.ExpectRunning(t, node, next, "kubelet", "kube-apiserver")
	}
	r.ExpectNoLeftovers(t, r.Nodes()...)
}

func TestMatrixQuarterCore(t *testing.T) {
	r := harness.Up(t, lab.Options{ControlPlanes: 2, Workers: 1, Images: []string{next}})
	r.DiagnoseOnFailure(t)
	harness.Must(t, r.Node(3).LimitCPU(t.Context(), 0.25))
	r.Plugin(t, "node", "n3", "--yes").Exits(0)
	r.ExpectVoters(t, 1, "n1", "n2", "n3")
	upgrade(t, r, "--ignore-checks=etcd-version")
}

func TestMatrixLargeEtcd(t *testing.T) {
	const mebibytes, valueSize, prefix = 2048, 256 << 10, "/bulk/"
	r := harness.Up(t, lab.Options{
		Workers: 1, Images: []string{next},
		ClusterConfiguration: `etcd: {local: {extraArgs: [{name: quota-backend-bytes, value: "8589934592"}]}}`,
	})
	r.DiagnoseOnFailure(t)
	harness.FillEtcd(t, r.Etcd(t, 1), prefix, mebibytes, valueSize)
	// A new member is then sent the database, and not the log.
	harness.OutgrowLog(t, r.Etcd(t, 1))

	// At this rate the learner takes longer than kubeadm's startup probe allows.
	r.Shell(t, 1, `tc qdisc add dev eth0 root handle 1: htb
		tc class add dev eth0 parent 1: classid 1:1 htb rate 64mbit burst 1m quantum 60000
		tc filter add dev eth0 parent 1: protocol ip u32 match ip dport 2380 0xffff flowid 1:1`)
	began := time.Now()
	r.Plugin(t, "node", "n2", "--yes").Exits(0).Says("startup probes allow")
	if took := time.Since(began); took < 260*time.Second {
		t.Errorf("the link was not slow: it took %s", took)
	}
	r.Shell(t, 1, "tc qdisc del dev eth0 root")
	r.ExpectVoters(t, 1, "n1", "n2")

	const probe = "grep -A 1 startupProbe: /etc/kubernetes/manifests/etcd.yaml"
	before := r.Shell(t, 2, probe)
	// The promotion has shown a snapshot of this size.
	upgrade(t, r, "--ignore-checks=etcd-version,etcd-two-members", "--no-snapshot")
	if after := r.Shell(t, 2, probe); after != before || after == r.Shell(t, 1, probe) {
		t.Errorf("n2's own probe was\n%s\nand is\n%s", before, after)
	}
	stored, err := r.Etcd(t, 2).Get(t.Context(), prefix, clientv3.WithPrefix(), clientv3.WithCountOnly(),
		clientv3.WithSerializable())
	harness.Must(t, err)
	if want := int64(mebibytes << 20 / valueSize); stored.Count != want {
		t.Errorf("n2 has %d of %d values", stored.Count, want)
	}
}
