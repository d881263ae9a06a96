package main

import (
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"
)

func TestMigrateConfigRefusesBadFlags(t *testing.T) {
	for args, want := range map[string]struct {
		status  int
		message string
	}{
		"--check":                        {2, "--check is for files"},
		"--diff --dry-run":               {2, "--diff is for files"},
		"-f x.yaml --dry-run":            {2, "--dry-run is for a live cluster"},
		"-f x.yaml -l a=b":               {2, "--selector is for a live cluster"},
		"--parallel 0":                   {1, "at least 1"},
		"--nodes n1 -l a=b":              {1, "pass only one"},
		"--nodes=":                       {1, "name at least one node"},
		"--selector=":                    {1, "--selector is empty"},
		"-l a===b":                       {1, "--selector: "},
		"-o wide":                        {1, "json or yaml"},
		"--no-snapshot --snapshot-dir x": {1, "contradict"},
	} {
		streams, _, _, stderr := genericiooptions.NewTestIOStreams()
		// With no kubeconfig, a refusal that goes missing reaches no cluster.
		command := append([]string{"migrate-config", "--kubeconfig", t.TempDir() + "/absent"}, strings.Fields(args)...)
		if status := run(command, streams); status != want.status || !strings.Contains(stderr.String(), want.message) {
			t.Errorf("%s: status %d and %q, want %v", args, status, stderr, want)
		}
	}
}
