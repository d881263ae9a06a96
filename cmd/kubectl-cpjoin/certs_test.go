package main

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"
)

func TestCertsRefusesBadFlags(t *testing.T) {
	for args, want := range map[string]struct {
		status  int
		message string
	}{
		"check n1":                          {2, "unknown command"},
		"check --take-over":                 {2, "unknown flag"},
		"check --days -1":                   {2, "--days must be"},
		"check --nodes=":                    {2, "name at least one node"},
		"check -o wide":                     {2, "json or yaml"},
		"check":                             {2, "reading the kubeconfig"},
		"renew n1":                          {1, "unknown command"},
		"renew --nodes n1 -l a=b":           {1, "pass only one"},
		"renew --kubeconfig-only":           {1, "needs --write-kubeconfig"},
		"renew --write-kubeconfig=":         {1, "name a file"},
		"renew --write-kubeconfig -":        {1, "never printed"},
		"renew --write-kubeconfig testdata": {1, "not a regular file"},
		"renew --write-kubeconfig main.go":  {1, "is not a kubeconfig"},
	} {
		streams, _, _, stderr := genericiooptions.NewTestIOStreams()
		// With no kubeconfig, a refusal that goes missing reaches no cluster.
		command := append([]string{"certs", "--kubeconfig", t.TempDir() + "/absent"}, strings.Fields(args)...)
		if status := run(command, streams); status != want.status || !strings.Contains(stderr.String(), want.message) {
			t.Errorf("%s: status %d and %q, want %v", args, status, stderr, want)
		}
	}
}

func TestKubeconfigIsReplacedPrivatelyThroughItsLink(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has neither modes nor unprivileged links")
	}
	dir := t.TempDir()
	target, link := filepath.Join(dir, "target"), filepath.Join(dir, "link")
	if err := os.WriteFile(target, []byte("kind: Config\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink("target", link); err != nil {
		t.Fatal(err)
	}
	fresh := filepath.Join(dir, "new", "config")
	for named, written := range map[string]string{link: target, fresh: fresh} {
		file, err := kubeconfigFile(named)
		if err == nil {
			err = file.Replace([]byte("new"))
		}
		text, _ := os.ReadFile(written)
		if info, _ := os.Lstat(written); err != nil || string(text) != "new" || info.Mode() != 0o600 {
			t.Errorf("%s: %v, with %q in %v", named, err, text, info)
		}
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 3 {
		t.Errorf("want no temporary file among %v", entries)
	}
}
