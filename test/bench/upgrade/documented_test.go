//go:build e2e && linux

package upgrade

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

const staged = "/opt/next/"

// stagePrograms leaves the downloads out of the documented procedure's time. The plugin's time includes them.
func stagePrograms(b *testing.B, rig *harness.Rig) {
	dir, err := lab.Binaries(b.Context(), to)
	if err != nil {
		b.Fatal(err)
	}
	for _, name := range []string{"kubeadm", "kubelet", "kubectl"} {
		program, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			b.Fatal(err)
		}
		for _, node := range rig.Nodes() {
			if err := rig.Node(node).WriteFile(b.Context(), staged+name, program, 0o755); err != nil {
				b.Fatal(err)
			}
		}
	}
}

// upgradeAsDocumented takes the steps of kubeadm's upgrade guide on each node in turn, with no pause between them.
func upgradeAsDocumented(b *testing.B, rig *harness.Rig) {
	for _, node := range rig.Nodes() {
		name, began := rig.Node(node).Name, time.Now()
		upgrade := "kubeadm upgrade node"
		if node == 1 {
			upgrade = "kubeadm upgrade apply -y v" + to
		}
		rig.Shell(b, node,
			"install "+staged+"kubeadm /usr/bin/; "+upgrade+" --ignore-preflight-errors="+lab.UpgradePreflightErrors)
		insist(b, rig, "drain", name, "--ignore-daemonsets", "--force")
		rig.Shell(b, node,
			"install "+staged+"kubelet "+staged+"kubectl /usr/bin/; systemctl daemon-reload; systemctl restart kubelet")
		insist(b, rig, "uncordon", name)
		insist(b, rig, "wait", "node/"+name, "--timeout=120s", "--for=jsonpath={.status.nodeInfo.kubeletVersion}=v"+to)
		b.Logf("%s took %.0f s", name, time.Since(began).Seconds())
	}
}

// insist runs kubectl until it succeeds: this procedure restarts API servers under their clients, so any call may fail.
func insist(b *testing.B, rig *harness.Rig, args ...string) {
	harness.Eventually(b, func() error {
		if output, err := rig.Command(b.Context(), "kubectl", args...).CombinedOutput(); err != nil {
			return fmt.Errorf("kubectl %v: %w\n%s", args, err, output)
		}
		return nil
	})
}
