package main

import (
	"bytes"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"
)

func TestUpgradeRefusesBadInputBeforeItConnects(t *testing.T) {
	t.Setenv("KUBECONFIG", t.TempDir()+"/none")
	for _, test := range []struct {
		args   string
		status int
		says   string
	}{
		{"apply", 1, "name one version"},
		{"aply v1.34.3", 1, "unknown command"},
		{"apply stable", 1, "not a Kubernetes version"},
		{"plan v1.99.0", 2, "supports Kubernetes"},
		{"diff", 2, "name one version"},
		{"diff v1.34.3 --yes", 2, "unknown flag"},
		{"prepare", 1, "name one version"},
		{"prepare v1.34.3 --no-drain", 1, "unknown flag"},
		{"prepare v1.34.3 --binaries=missing", 1, "--binaries"},
		{"apply v1.34.3 --max-unavailable=0", 1, "--max-unavailable"},
		{"apply v1.34.3 --max-unavailable=101%", 1, "--max-unavailable"},
		{"apply v1.34.3 --keep-edits --discard-edits", 1, "contradict"},
		{"apply v1.34.3 --strategy=fast", 1, "window or kubeadm"},
		{"apply v1.34.3 --after-node=", 1, "--after-node is empty"},
		{"apply v1.34.3 --selector=", 1, "--selector is empty"},
		{"apply v1.34.3 --etcd-patch-tag=latest", 1, "--etcd-patch-tag"},
		{"apply v1.34.3 --config=missing.yaml", 1, "missing.yaml"},
	} {
		var out bytes.Buffer
		status := run(append([]string{"upgrade"}, strings.Fields(test.args)...), genericiooptions.IOStreams{
			In: &bytes.Buffer{}, Out: &out, ErrOut: &out,
		})
		if status != test.status || !strings.Contains(out.String(), test.says) {
			t.Errorf("%+v: got status %d and %s", test, status, &out)
		}
	}
}
