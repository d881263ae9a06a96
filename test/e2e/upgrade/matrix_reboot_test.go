//go:build e2e && matrix && linux

package upgrade

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cpjoin/cpjoin/test/harness"
)

func (r rig) bootIDs(t *testing.T) (ids []string) {
	t.Helper()
	for _, node := range r.Nodes() {
		ids = append(ids, r.Shell(t, node, "cat /proc/sys/kernel/random/boot_id"))
	}
	return ids
}

func (r rig) rebootAll(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	firmware := make(chan error, 1)
	go func() { firmware <- r.FollowReboots(ctx) }()
	defer func() {
		cancel()
		must(t, <-firmware)
	}()
	expectDrainedWithinBudget, before := r.workload(t), r.bootIDs(t)

	r.Shell(t, 4, "systemctl disable kubelet; touch /var/run/reboot-required")
	r.Plugin(t, "reboot", "--all", "--if-required", "--yes").Exits(1).Says(
		"[boot:n4] kubelet runs, but would not start at boot", "Not asking for a reboot: n1, n2, n3")
	r.Plugin(t, "reboot", "n4", "--yes", "--run",
		harness.File(t, "echo no such package >&2\r\nexit 7\r\n")).Exits(1).Says(
		"n4 | no such package", "status 7")
	if !slices.Equal(before, r.bootIDs(t)) || r.cordoned(t) != "" {
		t.Fatal("a node was rebooted, or is still cordoned")
	}

	script := harness.File(t, `#!/bin/bash
echo "updating $CPJOIN_NODE"
systemctl enable kubelet
systemctl restart containerd`)
	// The hook finds its cluster by --kubeconfig alone.
	elsewhere, log := *r.Rig, filepath.Join(t.TempDir(), "log")
	elsewhere.PluginKubeconfig = os.DevNull
	hook := `kubectl get node $CPJOIN_NODE -o 'jsonpath={.metadata.name}={.spec.unschedulable} ' >>` + log
	leader, stop := r.EtcdLeader(t, r.controlPlane()...), r.secretsClient(t)
	run := elsewhere.Plugin(t, "reboot", "--all", "--run", script, "--after-node", hook, "--yes",
		"--kubeconfig", r.PluginKubeconfig)
	outages := stop()
	run.Exits(0).Says("n1 | updating n1", "n4 | updating n4", "Rebooted: n1, n2, n3, n4")

	for node, id := range r.bootIDs(t) {
		if id == before[node] {
			t.Errorf("n%d has not rebooted", node+1)
		}
	}
	seen, err := os.ReadFile(log)
	must(t, err)
	if turns := strings.Fields(string(seen)); len(turns) != 4 || turns[2] != fmt.Sprintf("n%d=true", leader) ||
		turns[3] != "n4=true" {
		t.Errorf("the hook saw %q, and n%d led etcd", seen, leader)
	}
	// A server fails only while it is away, and no two are away at once.
	for node, away := range outages {
		t.Logf("n%d failed %d requests in %s", node, len(away.errors), away.last.Sub(away.first).Round(time.Second))
		for other, also := range outages {
			if other != node && away.first.Before(also.last) && also.first.Before(away.last) {
				t.Errorf("n%d failed while n%d did: %q", node, other, slices.Compact(away.errors))
			}
		}
	}
	expectDrainedWithinBudget(t)
	r.expectStoredWith(t, "k8s:enc:aescbc:v1:two:")
	r.expectTidy(t)
}
