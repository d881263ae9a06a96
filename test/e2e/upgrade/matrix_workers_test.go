//go:build e2e && matrix && linux

package upgrade

import (
	"fmt"
	"testing"

	"github.com/cpjoin/cpjoin/test/lab"
)

// TestMatrixPreparedWorkers takes the way of a large cluster: with --parallel=1, n2 stands for n3 and n4.
func TestMatrixPreparedWorkers(t *testing.T) {
	const kubelet = "/var/lib/cpjoin/prepared/v" + nextVersion + "/bin/kubelet"
	r := up(t, lab.Options{Version: "1.33.4", ControlPlanes: 1, Workers: 3, Images: []string{nextVersion}})
	r.Kubectl(t, "label", "node", "n2", "topology.kubernetes.io/zone=b")
	r.Kubectl(t, "label", "node", "n3", "n4", "topology.kubernetes.io/zone=a")
	flags := []string{noEtcdPatch, "--parallel=1"}

	r.upgrade(t, 0, "prepare", append(flags, "--yes")...).
		expect(t, "succeeded n1=prepared n2=prepared n3=prepared n4=prepared")
	inodes := map[int]string{}
	for _, node := range r.Nodes() {
		inodes[node] = r.Shell(t, node, "stat -c %i "+kubelet)
	}
	plan := r.upgrade(t, 0, "plan", flags...)
	expectContains(t, "the steps", fmt.Sprint(plan.Steps), "{n3 fetch and try its binaries")
	// A damaged copy is fetched again.
	r.Shell(t, 4, "echo >>"+kubelet)
	delete(inodes, 4)

	r.apply(t, 0, append(flags, "--max-unavailable=2")...).
		expect(t, "succeeded n1=upgraded n2=upgraded n3=upgraded n4=upgraded")
	r.expectUpgraded(t, r.Nodes()...)
	for node, inode := range inodes {
		// A window installs by a hard link where it can.
		r.Shell(t, node, `running=/proc/$(pgrep -x kubelet)/exe
			[ "$(stat -Lc %d $running)" != "$(stat -c %d /var/lib)" ] || [ "$(stat -Lc %i $running)" = `+inode+` ]`)
	}
	r.expectTidy(t)
}
