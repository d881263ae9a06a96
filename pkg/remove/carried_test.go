package remove

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/host"
)

const privateKey = "-----BEGIN PRIVATE KEY-----"

func podFrom(t *testing.T, spec string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{}
	if err := yaml.Unmarshal([]byte("{metadata: {name: p, namespace: kube-system}, spec: {"+spec+"}}"),
		pod); err != nil {
		t.Fatal(err)
	}
	return pod
}

func TestWhichCarriedFilesGo(t *testing.T) {
	for _, c := range []struct {
		path, content string
		file          carriedFile
		goes          bool
		stays         string
	}{
		{"/srv/enc.yaml", "kind: EncryptionConfiguration", carriedFile{named: true, copied: true}, true, ""},
		{"/srv/enc.yaml.old", "kind: EncryptionConfiguration", carriedFile{copied: true}, true, ""},
		{"/srv/audit.yaml", "kind: Policy", carriedFile{named: true, copied: true}, true, ""},
		{"/etc/ssl/etcd/client.key", privateKey, carriedFile{named: true, copied: true}, true, ""},
		{"/etc/ssl/certs/ca-certificates.crt", "public", carriedFile{named: true, copied: true}, false, ""},
		{"/srv/notes", "password: ask", carriedFile{copied: true}, false, ""},
		{"/srv/tool", "#!/bin/sh\necho " + privateKey, carriedFile{copied: true}, false, ""},
		{"/srv/only.key", privateKey, carriedFile{named: true}, false, "has a copy"},
		{"/nfs/a.key", privateKey, carriedFile{named: true, copied: true, shared: true}, false, "shared disk"},
		{
			"/srv/cloud.conf", "password=x", carriedFile{named: true, copied: true, user: "the kubelet"},
			false, "the kubelet",
		},
	} {
		c.file.File = host.NewFile(c.path, []byte(c.content), 0o600)
		c.file.secret = c.file.holdsSecret()
		going, staying := carriedFiles{c.path: &c.file}.decide()
		if why := staying[c.path]; (len(going) == 1) != c.goes || (why == "") != (c.stays == "") ||
			!strings.Contains(why, c.stays) {
			t.Errorf("%s: going %q, staying %q", c.path, going, staying)
		}
	}
}

func TestWhatAStayingPodMountsStays(t *testing.T) {
	const key, cloud = "/etc/etcd/client.key", "/etc/kubernetes/cloud.conf"
	for spec, want := range map[string][]string{
		"volumes: [{hostPath: {path: /}}]":                                           {key, cloud},
		"volumes: [{hostPath: {path: /etc/etcd/}}]":                                  {cloud},
		"volumes: [{hostPath: {path: /etc/kubernetes}}]":                             {key},
		"volumes: [{hostPath: {path: /}}], containers: [{args: [/host" + key + "]}]": {cloud},
	} {
		files := carriedFiles{key: {secret: true, copied: true}, cloud: {secret: true, copied: true}}
		files.notePod(podFrom(t, spec), []string{cloud})
		if going, _ := files.decide(); !slices.Equal(going, want) {
			t.Errorf("%s: going %q, want %q", spec, going, want)
		}
	}
}

func TestUsersAreFound(t *testing.T) {
	if _, err := os.Stat("/proc/self/cmdline"); err != nil {
		t.Skip("the script is for Linux")
	}
	dir, files := t.TempDir(), carriedFiles{}
	at := func(name string) string { return filepath.Join(dir, name) }
	for name, content := range map[string]string{
		"free.key": "", "open.key": "", "inner.key": "", "used.conf": "key: " + at("inner.key"),
		"idle.conf":      at("free.key"),
		"backup.service": "--kubeconfig=" + at("used.conf"),
		"old.yaml":       "component: kube-apiserver\n" + at("idle.conf"),
	} {
		if err := os.WriteFile(at(name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink(at("open.key"), at("link.key")); err != nil {
		t.Fatal(err)
	}
	reader := exec.CommandContext(t.Context(), "sleep", "60")
	reader.Env = []string{"KEY=" + at("open.key")}
	if err := reader.Start(); err != nil {
		t.Fatal(err)
	}
	script, paths := exec.Command("sh", "-c", usersScript, "users", "kube-apiserver", dir), ""
	for _, name := range []string{"free.key", "open.key", "inner.key", "used.conf", "idle.conf", "link.key"} {
		files[at(name)], paths = &carriedFile{secret: true, copied: true}, paths+at(name)+"\n"
	}
	script.Stdin = strings.NewReader(paths)
	output, err := script.Output()
	files.noteUsers(string(output))
	going, staying := files.decide()
	if err != nil || !slices.Equal(going, []string{at("free.key"), at("idle.conf")}) ||
		staying[at("open.key")] != "the process sleep names it" {
		t.Errorf("going %q, staying %q: %v", going, staying, err)
	}
}

func TestLoopbackIsTheNodesOwn(t *testing.T) {
	const proxy = "volumes: [{configMap: {name: kube-proxy}}]"
	configMaps := map[string]map[string]string{"kube-proxy": {"kubeconfig.conf": "server: https://127.0.0.1:6443"}}
	apart := func(port string) string {
		return "hostNetwork: true, containers: [{env: [{name: KUBERNETES_SERVICE_HOST, value: localhost}, " +
			"{name: KUBERNETES_SERVICE_PORT, value: '" + port + "'}]}]"
	}
	for spec, want := range map[string]bool{
		"hostNetwork: true, " + proxy: true, proxy: false, "hostNetwork: true": false, apart("6443"): true,
		apart("7445"): false,
		"hostNetwork: true, containers: [{args: ['--master=https://[::1]:6443']}]": true,
	} {
		if got := usesLoopback(podFrom(t, spec), configMaps, "6443"); got != want {
			t.Errorf("%s: got %v", spec, got)
		}
	}
}

func TestOnlyNamesAtTheAPIPortAreResolved(t *testing.T) {
	got := namesAt("6443", "", "api:6443", "api:6443", "10.0.0.1:6443", "localhost:6443", "lb:8443")
	if !slices.Equal(got, []string{"api"}) {
		t.Errorf("got %q", got)
	}
}
