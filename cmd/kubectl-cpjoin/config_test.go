package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/tools/clientcmd"
)

func TestConfigAndRebootRefuseBadInputBeforeTheyConnect(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{"empty": "", "pod.yaml": "{apiVersion: v1, kind: Pod}", "file": "text"} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for args, says := range map[string]string{
		"config apply -f pod.yaml":                                "holds no ClusterConfiguration",
		"config apply --filename=":                                "--filename is empty",
		"config apply --file file":                                "LOCAL:PATH",
		"config apply --file file:etc/x":                          "LOCAL:PATH",
		"config apply --file lost:/etc/x":                         "lost",
		"config apply --file file:/etc/x/":                        "absolute path of a file",
		"config apply --file file:/etc/x --file empty:/etc//x":    "the same path",
		"config diff --file file:/etc/kubernetes/manifests/x.yml": "kubeadm makes",
		"config apply --file file:/etc/kubernetes/cpjoin/written": "belongs to the machine or to cpjoin",
		"config apply --keep-edits --discard-edits":               "contradict",
		"reboot":                   "in one way",
		"reboot n1 --all":          "in one way",
		"reboot --selector=":       "--selector is empty",
		"reboot --all --run=":      "--run is empty",
		"reboot --all --run empty": "it is empty",
		"reboot --all --run lost":  "lost",
	} {
		streams, _, _, errOut := genericiooptions.NewTestIOStreams()
		if status := run(append(strings.Fields(args), "--kubeconfig=empty"), streams); status == 0 ||
			!strings.Contains(errOut.String(), says) {
			t.Errorf("%s: got status %d and %s", args, status, errOut)
		}
	}
}

func TestAHookGetsTheRunsClusterAndUser(t *testing.T) {
	file := filepath.Join(t.TempDir(), "config")
	err := os.WriteFile(file, []byte(`{current-context: home, clusters: [{name: a, cluster: {server: "https://a.test"}},
  {name: b, cluster: {server: "https://b.test"}}], users: [{name: me, user: {token: s3cret}}],
  contexts: [{name: home, context: {cluster: a, user: me}}, {name: work, context: {cluster: b, user: me}}]}`), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "other"))
	for _, as := range []string{"", "alice"} {
		env := &environment{kube: genericclioptions.NewConfigFlags(true), amendsContext: as != ""}
		*env.kube.KubeConfig, *env.kube.Context, *env.kube.Impersonate = file, "work", as
		settings, forget, err := env.hookEnvironment()
		if err != nil {
			t.Fatal(err)
		}
		files := filepath.SplitList(strings.TrimPrefix(settings[0], "KUBECONFIG="))
		config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(
			&clientcmd.ClientConfigLoadingRules{Precedence: files}, &clientcmd.ConfigOverrides{}).ClientConfig()
		if err != nil || config.Host != "https://b.test" || config.BearerToken != "s3cret" ||
			config.Impersonate.UserName != as {
			t.Errorf("as %q: got %v, %v", as, config, err)
		}
		if own, _ := os.ReadFile(files[0]); as == "" && strings.Contains(string(own), "s3cret") {
			t.Error("the token was copied with no need")
		}
		forget()
		if _, err := os.Stat(files[0]); err == nil {
			t.Error("the file is left")
		}
	}
}
