package main

import (
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"
)

func TestCompletionThroughKubectlsLink(t *testing.T) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "missing"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	for typed, want := range map[string]string{
		"cer":                            "certs\t",
		"upgrade ap":                     "apply\t",
		"remove n1 --delete":             "--delete-node\t",
		"status -o ":                     "json\nyaml\n:4\n",
		"node --ignore-checks cpus,memo": "cpus,memory\n:4\n",
		"node ":                          ":4\n",
	} {
		streams, _, stdout, _ := genericiooptions.NewTestIOStreams()
		code := run(commandLine(append([]string{"/bin/kubectl_complete-cpjoin"}, strings.Split(typed, " ")...)),
			streams)
		if code != 0 || !strings.HasPrefix(stdout.String(), want) {
			t.Errorf("%q: status %d and %q, want %q first", typed, code, stdout, want)
		}
	}
}
