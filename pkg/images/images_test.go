package images

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const header = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: v1.34.3\n"

func same[T any](t *testing.T, name string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got)\n%s", name, diff)
	}
}

func settingsOf(t *testing.T, text string) Settings {
	t.Helper()
	settings, warnings, err := ReadSettings("file", []byte(text))
	if err != nil || len(warnings) > 0 {
		t.Fatalf("%s: %q, %v", text, warnings, err)
	}
	return settings
}

func TestParse(t *testing.T) {
	const core = "r:5000/kube-apiserver:v1\nr:5000/kube-controller-manager:v1\nr:5000/kube-scheduler:v1\n" +
		"r:5000/pause:3\n"
	images, err := parse(core + "[config] a notice about r/etcd:9\nr/coredns/coredns:v2@sha256:00\n")
	if err != nil {
		t.Fatal(err)
	}
	same(t, "images", images, Images{
		APIServer:         "r:5000/kube-apiserver:v1",
		ControllerManager: "r:5000/kube-controller-manager:v1",
		Scheduler:         "r:5000/kube-scheduler:v1",
		DNS:               "r/coredns/coredns:v2@sha256:00", Pause: "r:5000/pause:3",
	})
	same(t, "a worker's", images.Worker(), []string{images.DNS, images.Pause})
	if _, err := parse(strings.Replace(core, "pause", "other", 1)); err == nil {
		t.Error("a list without pause passed")
	}
}

func TestTableFollowsTheConfiguration(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for name, test := range map[string]struct{ config, want string }{
		"defaults": {
			"",
			"registry.k8s.io/kube-proxy:v1.34.3 registry.k8s.io/coredns/coredns:v1.12.1 registry.k8s.io/pause:3.10.1 " +
				"registry.k8s.io/etcd:3.6.5-0",
		},
		"repository": {"imageRepository: r:5000/k",
			"r:5000/k/kube-proxy:v1.34.3 r:5000/k/coredns:v1.12.1 r:5000/k/pause:3.10.1 r:5000/k/etcd:3.6.5-0"},
		"overrides": {
			"imageRepository: r\ndns: {imageRepository: d, imageTag: v2}\netcd: {local: {imageRepository: " +
				"e, imageTag: 3.6.9-0}}",
			"r/kube-proxy:v1.34.3 d/coredns:v2 r/pause:3.10.1 e/etcd:3.6.9-0",
		},
		"unused": {
			"imageRepository: r\ndns: {disabled: true}\nproxy: {disabled: true}\netcd: {external: {endpoints: [x]}}",
			"r/pause:3.10.1",
		},
	} {
		listing, findings, err := ListOffline(t.Context(), settingsOf(t, header+test.config), "")
		if err != nil || len(findings) > 0 {
			t.Fatalf("%s: %v, %v", name, findings, err)
		}
		same(t, name, strings.Join(listing.Images.All()[3:], " "), test.want)
		same(t, name, listing.TagsFrom, Origin{Source: "table", Version: "v1.34.3"})
	}
}

func TestTableHasTheVeryPatchReleaseOrBlocks(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for version, etcd := range map[string]string{
		"1.34.1": "r/etcd:3.6.4-0", "1.34.2": "r/etcd:3.6.5-0", "1.33.9": "", "1.33.4+vendor.1": "",
	} {
		listing, findings, err := ListOffline(t.Context(),
			Settings{KubernetesVersion: version, ImageRepository: "r"}, "")
		if err != nil || (findings.Blocking() > 0) != (etcd == "") || listing.Images.Etcd != etcd {
			t.Errorf("%s: got %q, %v, %v; want %q", version, listing.Images.Etcd, findings, err, etcd)
		}
	}
}

func TestReadSettingsIgnoresWhatKubeadmIgnores(t *testing.T) {
	settings, warnings, err := ReadSettings("file", []byte(header+"ImageRepository: r\nDNS: {imageTag: v9}\n"))
	if err != nil || len(warnings) != 2 || settings.ImageRepository != "registry.k8s.io" ||
		settings.DNS.ImageTag != "" {
		t.Errorf("fields with other capitals gave %+v, %q, %v", settings, warnings, err)
	}
	if settingsOf(t, strings.Replace(header, "v1beta4", "v1beta3", 1)+"proxy: {disabled: true}\n").Proxy.Disabled {
		t.Error("v1beta3 has no proxy.disabled")
	}
}

func TestReadSettings(t *testing.T) {
	for name, text := range map[string]string{
		"v1beta3 among others": "apiVersion: kubeadm.k8s.io/v1beta3\nkind: InitConfiguration\n---\n" +
			"apiVersion: kubeadm.k8s.io/v1beta3\nkind: ClusterConfiguration\nimageRepository: r\n",
		"ConfigMap": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: kubeadm-config, namespace: kube-system}\n" +
			"data:\n  ClusterConfiguration: |\n" +
			"    apiVersion: kubeadm.k8s.io/v1beta4\n    kind: ClusterConfiguration\n    imageRepository: r\n",
		"List": "kind: List\nitems:\n- kind: ConfigMap\n  data:\n    ClusterConfiguration: |\n" +
			"      apiVersion: kubeadm.k8s.io/v1beta4\n      kind: ClusterConfiguration\n      imageRepository: r\n",
		"here-document": "cat >f <<EOF\n" + header + "imageRepository: r\nclusterName: $NAME\nEOF\n",
		"template that cannot be converted": strings.Replace(header, "v1beta4", "v1beta3", 1) +
			"imageRepository: r\n{% if a %}\nscheduler:\n  extraArgs: {{ b }}\n{% endif %}\n",
		"JSON": `{"apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "ClusterConfiguration", "imageRepository": "r"}`,
	} {
		same(t, name, settingsOf(t, text).ImageRepository, "r")
	}
	if _, warnings, err := ReadSettings("file", []byte(header+"imageRepo: r\n")); err != nil ||
		!strings.Contains(strings.Join(warnings, ""), "imageRepo") {
		t.Errorf("a misspelt field gave %q, %v", warnings, err)
	}
	for text, want := range map[string]string{
		"apiVersion: kubeadm.k8s.io/v1beta4\nkind: InitConfiguration\n": "no ClusterConfiguration",
		header + "---\n" + header:                                "ClusterConfiguration",
		header + "imageRepository: https://r":                    "no scheme",
		header + "dns: {imageRepository: r/}":                    "dns.imageRepository",
		header + "etcd: {local: {imageTag: 'e:3'}}":              "etcd.local.imageTag",
		header + "imageRepository: ${REGISTRY}":                  "${REGISTRY}",
		header + "{% if a %}\nimageRepository: r\n{% endif %}\n": "depend on the template's conditions",
		header + "dns:\n  ${DNS}\n":                              "${DNS}",
		"a: [":                                                   "file",
		"":                                                       "file",
	} {
		if _, _, err := ReadSettings("file", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
