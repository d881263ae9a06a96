package main

import (
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"
)

func TestNodeRefusesBadInputBeforeItConnects(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	for args, want := range map[string]string{
		"":                                   "name at least one node",
		"$(reboot)":                          "not a node name",
		"a b --advertise-address 10.0.0.1":   "one at a time",
		"a --advertise-address 10.0.0.1:443": "no port",
		"a --bind-port 0":                    "from 1 to 65535",
		"a --bind-port 70000":                "from 1 to 65535",
		"a --patches " + missing:             "directory on this workstation",
		"a --no-snapshot --snapshot-dir x":   "pass only one",
		"a --snapshot-dir node.go/sub":       "not a directory",
		"a --ignore-checks cpu":              "these can be ignored",
		"a --ignore-checks etcd-health":      "cannot be ignored",
		"a -o wide":                          "json or yaml",
		"a --timeout 0":                      "positive duration",
		"a --frobnicate":                     "see 'kubectl cpjoin node --help'",
		"a":                                  "reading the kubeconfig",
	} {
		streams, _, stdout, stderr := genericiooptions.NewTestIOStreams()
		code := run(append([]string{"node", "--kubeconfig", missing}, strings.Fields(args)...), streams)
		if code != 1 || stdout.Len() > 0 || !strings.Contains(stderr.String(), want) {
			t.Errorf("node %s: status %d, stdout %q, stderr %q; want %q", args, code, stdout, stderr, want)
		}
	}
}
