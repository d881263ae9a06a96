//go:build e2e && linux

// Package smoke is the one real cluster of `make test`.
package smoke

import (
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/test/e2e/webhook/rig"
	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

const next = "1.34.3"

// TestSmoke grows, upgrades and shrinks a control plane, with the webhook enforcing throughout.
func TestSmoke(t *testing.T) {
	webhook := rig.Build(t)
	r := harness.Up(t, lab.Options{Workers: 2, Images: []string{next}})
	r.DiagnoseOnFailure(t)
	webhook.Use(t, r.Cluster, 1, 2, 3)
	webhook.Install(t)

	stopProbe := r.Probe(t.Context())
	r.Plugin(t, "node", "n2", "n3", "--yes").Exits(0)
	if probe := stopProbe(); probe.Failed > 0 {
		t.Errorf("%d of %d API requests failed: %v", probe.Failed, probe.Total, probe.Errors)
	}
	r.ExpectVoters(t, 1, "n1", "n2", "n3")

	r.Plugin(t, "upgrade", "apply", "v"+next, "--yes", "--mirror="+r.Mirror(t, next),
		"--ignore-checks=etcd-version").Exits(0)
	for node := 1; node <= 3; node++ {
		for _, program := range []string{"kubelet", "kube-apiserver"} {
			harness.ExpectContains(t, r.Shell(t, node, "/proc/$(pgrep -x "+program+")/exe --version"), next)
		}
	}

	r.Plugin(t, "remove", "n1", "--yes").Exits(0)
	r.ExpectVoters(t, 2, "n2", "n3")
	labelled := r.Kubectl(t, "get", "nodes", "-l", "node-role.kubernetes.io/control-plane", "-o", "name")
	if got := strings.Join(strings.Fields(labelled), " "); got != "node/n2 node/n3" {
		t.Errorf("the control plane is %s", got)
	}

	webhook.Run(t, "helm", "test", "cpjoin", "--namespace", rig.Namespace, "--timeout=90s")
	webhook.Run(t, "helm", "uninstall", "cpjoin", "--namespace", rig.Namespace, "--wait", "--cascade=foreground")
	r.ExpectNoLeftovers(t, 1, 2, 3)
}
