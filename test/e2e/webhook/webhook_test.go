//go:build e2e && linux

package webhook

import (
	"context"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/test/e2e/webhook/rig"
)

// shortCA has the certificates rotate throughout the test.
const shortCA = "certificates.caLifetime=1m"

// TestWebhook's steps share one cluster, and each builds on the one before.
func TestWebhook(t *testing.T) {
	s := suite{rig.Up(t)}
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"without it a lost annotation fails a join", s.joinFailsWithoutTheWebhook},
		{"audit mode changes and denies nothing", s.auditMode},
		{"the sweep and admission repair the mirror pod", s.repairsTheMirrorPod},
		{"with it the join succeeds", s.joinSucceeds},
		{"harmful writes are denied", s.deniesHarmfulWrites},
		{"ordinary writes never reach it", s.ordinaryWritesPassItBy},
		{"an underivable mirror pod is admitted", s.admitsAnUnderivableMirrorPod},
		{"a needed CRI socket stays", s.neededSocketStays},
		{"a stale CRI socket goes", s.staleSocketGoes},
		{"a version alone can make it stale", s.versionProvesSocketStale},
		{"no call fails across rotations and an upgrade", s.rotatesUnderLoad},
		{"emptying the Secret replaces the CA", s.replacesTheCA},
		{"uninstall leaves nothing", s.uninstall},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

func (s suite) helmTest(t *testing.T) {
	t.Helper()
	s.Run(t, "helm", "test", "cpjoin", "--namespace", rig.Namespace, "--timeout=90s")
}

func (s suite) uninstall(t *testing.T) {
	s.Run(t, "helm", "uninstall", "cpjoin", "--namespace", rig.Namespace)
	kinds := "mutatingwebhookconfigurations,validatingwebhookconfigurations,clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts,secrets,leases,services"
	for line := range strings.Lines(s.Run(t, "kubectl", "get", kinds, "--all-namespaces", "--output=name")) {
		if strings.Contains(line, "cpjoin") {
			t.Errorf("left behind: %s", line)
		}
	}
	rig.Eventually(t, "an impostor is admitted again", func(ctx context.Context) error {
		return s.Command(ctx, "kubectl", s.runImpostor("--dry-run=server")...).Run()
	})
}
