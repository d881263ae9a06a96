package main

import (
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"
)

func TestTheRecordedCommandHasEveryFlagAndNoSecret(t *testing.T) {
	for want, args := range map[string][]string{
		"upgrade apply v1.34.3 --binaries './my dir' --etcd-patch-tag 3.5.32-0,3.6.11-0 --namespace ops --yes": {
			"upgrade", "apply", "-y", "v1.34.3", "--binaries", "./my dir", "--etcd-patch-tag", "3.5.32-0",
			"--etcd-patch-tag=3.6.11-0", "--token", "s3cret", "--kubeconfig", "/home/me/config", "-n", "ops",
		},
		"upgrade apply v1.34 --after-node ./smoke-test --before-node '(hidden)' " +
			"--mirror 'https://(hidden)@example.com/k8s?(hidden)'": {
			"upgrade", "apply", "v1.34", "--after-node", "./smoke-test", "--before-node", "curl -H 'Token: s3cret' x",
			"--mirror", "https://me:s3cret@example.com/k8s?signature=s3cret",
		},
		"config apply --file a:/etc/a --file b:/etc/b --keep-edits=false": {
			"config", "apply", "--file", "a:/etc/a", "--file", "b:/etc/b", "--keep-edits=false",
		},
	} {
		cmd, rest, err := newRootCommand(genericiooptions.NewTestIOStreamsDiscard()).Find(args)
		if err == nil {
			err = cmd.ParseFlags(rest)
		}
		if err != nil {
			t.Fatal(err)
		}
		if got := wholeCommand(cmd, cmd.Flags().Args()); got != "kubectl cpjoin "+want {
			t.Errorf("got  %s\nwant kubectl cpjoin %s", got, want)
		}
	}
}

func TestAnAdvisedCommandGoesToTheSameCluster(t *testing.T) {
	cmd, _, _ := newRootCommand(genericiooptions.NewTestIOStreamsDiscard()).Find([]string{"config", "edit"})
	err := cmd.ParseFlags([]string{"--context", "my staging", "--token", "s3cret"})
	if got := clusterFlags(cmd.Flags()); err != nil || got != " --context 'my staging'" {
		t.Errorf("got %q, %v", got, err)
	}
}
