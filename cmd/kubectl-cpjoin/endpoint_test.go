package main

import (
	"os"
	"path/filepath"
	"testing"

	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/cpjoin/cpjoin/pkg/endpoint"
)

func TestSetServerCommand(t *testing.T) {
	file := filepath.Join(t.TempDir(), "config")
	err := os.WriteFile(file, []byte(`
clusters: [{name: "it's ours", cluster: {server: "https://old:6443"}}, {name: moved, cluster: {server: "https://[fd00::1]:6443"}}]
contexts: [{name: a, context: {cluster: "it's ours"}}, {name: b, context: {cluster: moved}}]
current-context: a`), 0o600)
	to, parseErr := endpoint.ParseAddress("[fd00::1]:6443")
	if err != nil || parseErr != nil {
		t.Fatal(err, parseErr)
	}
	t.Setenv("KUBECONFIG", file)
	for context, want := range map[string]string{
		"": `kubectl config set-cluster 'it'\''s ours' '--server=https://[fd00::1]:6443'`, "b": "",
	} {
		env := &environment{kube: genericclioptions.NewConfigFlags(false)}
		env.kube.Context = &context
		if got := env.setServerCommand(to); got != want {
			t.Errorf("context %q: got %s, want %s", context, got, want)
		}
	}
}
