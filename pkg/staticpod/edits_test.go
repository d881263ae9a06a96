package staticpod

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
)

func pod(t *testing.T, container, rest string) *corev1.Pod {
	t.Helper()
	parsed, err := ParsePod([]byte(
		"{kind: Pod, metadata: {name: etcd}, spec: {containers: [{name: etcd, " + container + "}], " + rest + "}}"))
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestEditsMoveToAnotherNode(t *testing.T) {
	base := pod(t, "command: [etcd, --name=a, --gone=1, --listen-metrics-urls=http://127.0.0.1:2381]",
		"volumes: [{name: etc-pki}]")
	edited := pod(t,
		`command: [etcd, --name=other, --initial-cluster-state=existing, '--listen-metrics-urls=http://10.0.0.1:2381'],
		args: [--quota, '8', '--proxy=https://me:hunter2@10.0.0.1', --client-secret=hunter2], env: [{name: PASSWORD, value: hunter2}],
		livenessProbe: {httpGet: {host: 10.0.0.1, port: 2381}}`, "volumes: [{name: extra, hostPath: {path: /extra}}]")
	target := pod(t, "command: [etcd, --name=b, --gone=1, --listen-metrics-urls=http://127.0.0.1:2381]",
		"volumes: [{name: etc-pki}]")
	want := pod(t,
		`command: [etcd, --name=b, '--listen-metrics-urls=http://10.0.0.2:2381', --client-secret=hunter2, '--proxy=https://me:hunter2@10.0.0.1', --quota, '8'],
		env: [{name: PASSWORD, value: hunter2}], livenessProbe: {httpGet: {host: 10.0.0.2, port: 2381}}`,
		"volumes: [{name: extra, hostPath: {path: /extra}}, {name: etc-pki}]")

	edits, err := Diff("etcd", base, edited)
	if err != nil {
		t.Fatal(err)
	}
	edits = edits.MovedTo(netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("10.0.0.2"))
	for range 2 { // the second time changes nothing
		target, err = edits.Apply(target)
		if err != nil {
			t.Fatal(err)
		}
		if difference := cmp.Diff(want, target); difference != "" {
			t.Fatal(difference)
		}
	}
	description := strings.Join(edits.Describe(), "\n")
	for _, line := range []string{
		"without --gone", "--quota=8", "env: PASSWORD", "volumes: extra (/extra)",
		"livenessProbe.httpGet.host: 10.0.0.2",
	} {
		if !strings.Contains(description, line) {
			t.Errorf("no %q in:\n%s", line, description)
		}
	}
	if strings.Contains(description, "hunter2") {
		t.Errorf("a secret is shown:\n%s", description)
	}
}

func TestSpellingIsNoEdit(t *testing.T) {
	edits, err := Diff("etcd", pod(t, "command: [etcd, --a=1, --b=2]", ""),
		pod(t, "command: [etcd], args: [--b, '2', --a=1]", ""))
	if err != nil || !edits.Empty() {
		t.Error(edits.Describe(), err)
	}
}

func TestMentionsAddress(t *testing.T) {
	for _, test := range []struct {
		text, address string
		want          bool
	}{
		{"https://10.0.0.1:2379", "10.0.0.1", true}, {"10.0.0.12,110.0.0.1", "10.0.0.1", false},
		{"https://[fd00:0::1]:2379", "fd00::1", true}, {"[fd00::11]:1", "fd00::1", false},
	} {
		if MentionsAddress(test.text, netip.MustParseAddr(test.address)) != test.want {
			t.Errorf("%s in %s: want %t", test.address, test.text, test.want)
		}
	}
}
