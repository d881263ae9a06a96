//go:build e2e && linux

package harness

import (
	"bytes"
	"fmt"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// OnNodePlugin is where InstallPlugin puts the plugin.
const OnNodePlugin = "/usr/local/bin/kubectl-cpjoin"

// InstallPlugin copies the plugin to those machines.
func (r *Rig) InstallPlugin(tb testing.TB, nodes ...int) {
	tb.Helper()
	for _, node := range nodes {
		Must(tb, r.Node(node).CopyIn(tb.Context(), r.plugin, OnNodePlugin))
	}
}

// Rescue runs `rescue` as root on a machine, to its end.
func (r *Rig) Rescue(tb testing.TB, node int, args ...string) *Run {
	tb.Helper()
	return r.RunOn(tb, node, append([]string{OnNodePlugin, "rescue"}, args...)...)
}

// RunOn runs a command on a machine, and keeps its outcome as for the plugin.
func (r *Rig) RunOn(tb testing.TB, node int, argv ...string) *Run {
	tb.Helper()
	return start(tb, r.Node(node).Command(tb.Context(), argv...)).Wait()
}

// KillRescue kills a rescue as soon as it reports that step done. The test ends if it never does.
func (r *Rig) KillRescue(tb testing.TB, node int, step string, args ...string) {
	tb.Helper()
	const script = `step=$1; shift; exec 3< <(exec "$@" 2>&1); pid=$!
while read -r line <&3; do echo "$line" >&2; [[ $line != done*"$step"* ]] || { kill -9 $pid; exit 0; }; done; exit 1`
	r.RunOn(tb, node, append([]string{"bash", "-c", script, "-", step, OnNodePlugin, "rescue"}, args...)...).Exits(0)
}

// FillEtcd writes that many MiB below a prefix, in values of the given size, and returns the last revision.
func FillEtcd(tb testing.TB, client *clientv3.Client, prefix string, mebibytes, valueSize int) (revision int64) {
	tb.Helper()
	value := string(bytes.Repeat([]byte("x"), valueSize))
	for i := range mebibytes {
		var puts []clientv3.Op
		for j := range 1 << 20 / valueSize {
			puts = append(puts, clientv3.OpPut(fmt.Sprintf("%s%d/%d", prefix, i, j), value))
		}
		reply, err := client.Txn(tb.Context()).Then(puts...).Commit()
		Must(tb, err)
		revision = reply.Header.Revision
	}
	return revision
}

// FreeEtcd deletes what is below a prefix, and compacts, which leaves free pages.
func FreeEtcd(tb testing.TB, client *clientv3.Client, prefix string) {
	tb.Helper()
	deleted, err := client.Delete(tb.Context(), prefix, clientv3.WithPrefix())
	Must(tb, err)
	_, err = client.Compact(tb.Context(), deleted.Header.Revision, clientv3.WithCompactPhysical())
	Must(tb, err)
}
