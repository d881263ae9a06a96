package staticpod

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/host"
)

func load(t *testing.T, name, text string) (Patches, error) {
	t.Helper()
	dir := t.TempDir()
	for file, content := range map[string]string{name: text, "README.md": "notes", "._etcd.yaml": "\x00"} {
		if err := os.WriteFile(filepath.Join(dir, file), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return LoadPatches(dir)
}

func TestLoadPatchesAsPeopleSaveThem(t *testing.T) {
	for _, text := range []string{"a: 1\r\n", "\ufeffa: 1\r\n", "\xff\xfea\x00:\x00 \x001\x00\r\x00\n\x00"} {
		if patches, err := load(t, "etcd0+merge.yaml", text); err != nil || len(patches) != 1 ||
			string(patches["etcd0+merge.yaml"]) != "a: 1\r\n" {
			t.Errorf("%q: %q, %v", text, patches, err)
		}
	}
}

func TestLoadPatchesRefuses(t *testing.T) {
	for _, test := range [][3]string{
		{"etcd.yml", "a: 1", "kubeadm would ignore"}, {"apiserver.yaml", "a: 1", "kubeadm would ignore"},
		{"etcd.yaml", "- op: add", "list of operations"}, {"etcd+json.yaml", "a: 1", "list of operations"},
		{"etcd.yaml", "a: 1\nb: [", "line 2"}, {"etcd.yaml", "a: 1\na: 2", "already set"},
		{"notes.txt", "", "holds no patch"},
	} {
		if _, err := load(t, test[0], test[1]); err == nil || !strings.Contains(err.Error(), test[2]) {
			t.Errorf("%q: %v", test, err)
		}
	}
}

func TestPatchKubeletConfig(t *testing.T) {
	const config = "# mine\nclusterDNS: [a]\ncontainerRuntimeEndpoint: own\nevictionHard: {x: '1', z: '1'}\n" +
		"maxPods: 1\n"
	patched, err := Patches{
		"etcd.yaml": []byte("maxPods: 9"),
		"kubeletconfiguration.yaml": []byte(
			"---\nmaxPods: 2\nclusterDNS: [b]\n---\nevictionHard: {$patch: replace, w: '2'}\n" +
				"containerRuntimeEndpoint: other"),
		"kubeletconfiguration1+json.json": []byte(`[{"op": "add", "path": "/clusterDNS/-", "value": "c"}]`),
	}.PatchKubeletConfig([]byte(config), []byte("containerRuntimeEndpoint: own"))
	if want := "clusterDNS:\n- b\n- c\ncontainerRuntimeEndpoint: own\nevictionHard:\n  w: \"2\"\n" +
		"maxPods: 2\n"; err != nil || string(patched) != want {
		t.Errorf("%v\n%s", err, patched)
	}
	same, err := Patches{"kubeletconfiguration+merge.yaml": []byte("maxPods: 1")}.PatchKubeletConfig([]byte(config),
		nil)
	if err != nil || string(same) != config {
		t.Errorf("a patch that changes nothing gave %v\n%s", err, same)
	}
}

func TestRememberedPatchesFormat1(t *testing.T) {
	stored := func(format string) host.Files {
		files := host.Files{}
		for path, text := range map[string]string{
			"/etc/kubernetes/cpjoin/format": format, "/etc/kubernetes/cpjoin/patches/etcd.yaml": "a: 1",
		} {
			files[path] = host.NewFile(path, []byte(text), 0o600)
		}
		return files
	}
	if patches, err := RememberedPatches(stored("1\n")); err != nil || string(patches["etcd.yaml"]) != "a: 1" {
		t.Error(patches, err)
	}
	if _, err := RememberedPatches(stored("2\n")); err == nil {
		t.Error("a newer format was read")
	}
}
