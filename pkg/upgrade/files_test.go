package upgrade

import (
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

func TestWithoutPauseFlag(t *testing.T) {
	for before, after := range map[string]string{
		`"--node-ip=10.0.0.1 --pod-infra-container-image=pause:3.10"`: `"--node-ip=10.0.0.1"`,
		`'--pod-infra-container-image pause:3.10 --v=2'`:              `'--v=2'`,
		`"--pod-infra-container-image=pause:3.10"`:                    `"--hostname-override=n1"`,
		`--pod-infra-container-image=pause:3.10`:                      `--hostname-override=n1`,
		"\"--v=2 \\\n  --pod-infra-container-image=pause:3.10\"":      `"--v=2"`,
		"\"--pod-infra-container-image=pause:3.10 \\\n --v=2\"":       `"--v=2"`,
		`"--v=2  --node-labels=a=b"`:                                  `"--v=2  --node-labels=a=b"`,
	} {
		file := func(flags string) string { return "# mine\nKUBELET_KUBEADM_ARGS=" + flags + "\nOTHER=1\n" }
		if got := string(withoutPauseFlag([]byte(file(before)), "n1")); got != file(after) {
			t.Errorf("%s became %s", before, got)
		}
	}
}

func TestRecordFormat1(t *testing.T) {
	const stored = `{"format": 1, "files": {"/a": "ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb"}}`
	read := func(text string) (checksums, error) {
		return readChecksums(host.Files{checksumsPath: host.NewFile(checksumsPath, []byte(text), 0o600)})
	}
	same, edited := host.NewFile("/a", []byte("a"), 0o600), host.NewFile("/a", []byte("b"), 0o600)
	fresh, err := checksumsFile(host.Files{"/a": same}, []string{"/a"})
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{stored, string(fresh.Data)} {
		if written, err := read(text); err != nil || !written.matches(same) || written.matches(edited) {
			t.Errorf("%s reads as %+v, %v", text, written, err)
		}
	}
	if _, err := read(`{"format": 2}`); err == nil || !strings.Contains(err.Error(), "newer cpjoin") {
		t.Errorf("a newer format gives %v", err)
	}
}

func TestCheckManifests(t *testing.T) {
	const text = `{kind: Pod, metadata: {name: etcd}, spec: {
  containers: [{name: etcd, command: [etcd, --data-dir=/data, "--initial-advertise-peer-urls=https://10.0.0.1:2380"], volumeMounts: [{name: data, mountPath: /data}]}],
  volumes: [{name: data, hostPath: {path: /mnt/etcd}}]}}
---
{kind: Pod, metadata: {name: kube-apiserver}, spec: {containers: [{name: kube-apiserver, command: [kube-apiserver, --encryption-provider-config=/e, --v=1]}]}}`
	parse := func(text string) staticpod.Manifests {
		manifests := staticpod.Manifests{}
		for document := range strings.SplitSeq(text, "---\n") {
			pod, err := staticpod.ParsePod([]byte(document))
			if err != nil {
				t.Fatal(err)
			}
			manifests[pod.Name] = pod
		}
		return manifests
	}
	for _, test := range []struct {
		old, new string
		want     check.Name
	}{
		{"--v=1", "--v=2", ""},
		{"/data", "/inside", ""},
		{"/mnt/etcd", "/var/lib/etcd", check.EtcdDataDir},
		{"10.0.0.1", "10.0.0.2", check.EtcdIdentity},
		{"--encryption-provider-config=/e", "--profiling", check.EncryptionDropped},
		{"--v=1", "--etcd-prefix=/other", check.ConfigChange},
	} {
		findings := checkManifests("n1", parse(text), parse(strings.ReplaceAll(text, test.old, test.new)))
		if append(findings, check.Finding{})[0].Check != test.want {
			t.Errorf("%+v: got %v", test, findings)
		}
	}
	if findings := checkManifests("n1", staticpod.Manifests{kubeadm.APIServer: parse(text)[kubeadm.APIServer]},
		parse(text[strings.Index(text, "---\n")+4:])); len(findings) > 0 {
		t.Errorf("with external etcd: %v", findings)
	}
}
