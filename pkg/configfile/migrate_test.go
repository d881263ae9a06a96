package configfile

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"
	"golang.org/x/text/encoding/unicode"
)

const oldCluster = "apiVersion: kubeadm.k8s.io/v1beta3\nkind: ClusterConfiguration\n"

type example struct{ name, in, out, warnings string }

func examples(t testing.TB) []example {
	var files []txtar.File
	for _, name := range []string{"testdata/migrations.txtar", "testdata/templates.txtar"} {
		archive, err := txtar.ParseFile(name)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, archive.Files...)
	}
	var all []example
	for _, file := range files {
		// A checkout on Windows may have changed the line breaks.
		text := strings.ReplaceAll(string(file.Data), "\r\n", "\n")
		switch name, part, _ := strings.Cut(file.Name, "."); part {
		case "in":
			all = append(all, example{name: name, in: text, out: text})
		case "out":
			all[len(all)-1].out = text
		default:
			all[len(all)-1].warnings = text
		}
	}
	return all
}

func mustMigrate(t testing.TB, input string) Result {
	t.Helper()
	result, err := Migrate("in.yaml", []byte(input))
	if err != nil {
		t.Fatalf("%v\ninput:\n%s", err, input)
	}
	return result
}

func TestExamples(t *testing.T) {
	for _, e := range examples(t) {
		t.Run(e.name, func(t *testing.T) {
			result := mustMigrate(t, e.in)
			if diff := cmp.Diff(e.out, string(result.Output)); diff != "" {
				t.Errorf("output (-want +got):\n%s", diff)
			}
			if result.Changed != (e.in != e.out) {
				t.Errorf("Changed = %v", result.Changed)
			}
			if mustMigrate(t, e.out).Changed {
				t.Error("a second run changed the file")
			}
			if len(result.Warnings) != strings.Count(e.warnings, "\n") {
				t.Fatalf("got warnings %q, want\n%s", result.Warnings, e.warnings)
			}
			for i, got := range result.Warnings {
				line, text, _ := strings.Cut(strings.Split(e.warnings, "\n")[i], ": ")
				if !strings.HasPrefix(got.String(), "in.yaml:"+line+": ") || !strings.Contains(got.Message, text) {
					t.Errorf("got warning %q, want %q on line %s", got, text, line)
				}
				bad := []string{"bad-fields", "configmap-list", "ignored", "jinja"}
				if got.BadField != slices.Contains(bad, e.name) {
					t.Errorf("BadField = %v for %q", got.BadField, got)
				}
			}
		})
	}
}

// However a file is saved, its migration is saved the same way.
func TestWaysOfSaving(t *testing.T) {
	crlf := func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }
	for name, save := range map[string]func(string) string{
		"CRLF":                 crlf,
		"no final break":       func(text string) string { return strings.TrimSuffix(text, "\n") },
		"CRLF, no final break": func(text string) string { return crlf(strings.TrimSuffix(text, "\n")) },
		"byte-order mark":      func(text string) string { return "\xEF\xBB\xBF" + text },
		"Latin-1 comment":      func(text string) string { return "# f\xFCr Z\xFCrich\n" + text },
	} {
		for _, e := range examples(t) {
			if name == "Latin-1 comment" && (e.name == "json-escapes" || strings.HasPrefix(e.in, "#!")) {
				continue // With a comment it is YAML, which has no such escapes, or no script.
			}
			t.Run(name+"/"+e.name, func(t *testing.T) {
				if diff := cmp.Diff(save(e.out), string(mustMigrate(t, save(e.in)).Output)); diff != "" {
					t.Errorf("output (-want +got):\n%s", diff)
				}
			})
		}
	}
}

func TestUTF16ComesOutAsUTF8(t *testing.T) {
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		for _, e := range examples(t) {
			wide, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(e.in)
			result := mustMigrate(t, wide)
			if !result.Found {
				e.out = wide
			} else if !strings.Contains(fmt.Sprint(result.Warnings), "the result is UTF-8") {
				t.Errorf("%s: warnings = %q", e.name, result.Warnings)
			}
			if diff := cmp.Diff(e.out, string(result.Output)); diff != "" {
				t.Errorf("%s (-want +got):\n%s", e.name, diff)
			}
		}
	}
}

func TestJoinedFilesKeepEachByteOrderMark(t *testing.T) {
	const files = "\uFEFFapiVersion: kubeadm.k8s.io/%[1]s\nkind: ClusterConfiguration\n---\n" +
		"\uFEFFapiVersion: kubeadm.k8s.io/%[1]s\nkind: InitConfiguration\n--- # next\r\n" +
		"\uFEFF# join\r\napiVersion: kubeadm.k8s.io/%[1]s\r\nkind: JoinConfiguration\r\n"
	result := mustMigrate(t, fmt.Sprintf(files, "v1beta3"))
	if diff := cmp.Diff(fmt.Sprintf(files, "v1beta4"), string(result.Output)); diff != "" || len(result.Warnings) > 0 {
		t.Errorf("warnings %q, output (-want +got):\n%s", result.Warnings, diff)
	}
	if mustMigrate(t, string(result.Output)).Changed {
		t.Error("a second run changed the file")
	}
}

func TestRemovedEtcdFlags(t *testing.T) {
	got := mustMigrate(t,
		oldCluster+"etcd:\n  local:\n    extraArgs:\n      enable-v2: a\n      experimental-memory-mlock: b\n"+
			"      snapshot-count: c\n").Warnings
	if len(got) != 2 || !strings.Contains(got[0].Message, "--enable-v2") ||
		!strings.Contains(got[1].Message, "--experimental-memory-mlock") {
		t.Errorf("warnings = %q", got)
	}
}

func TestSafetyNetRefusesAWrongEdit(t *testing.T) {
	// The patcher does not know explicit keys, and what it makes of them is not YAML.
	_, err := Migrate("in.yaml", []byte(oldCluster+"scheduler:\n  extraArgs:\n    ? v\n    : x\n"))
	if err == nil || !strings.Contains(err.Error(), "cannot be edited safely") {
		t.Errorf("err = %v", err)
	}
}

func TestMentionsKubeadm(t *testing.T) {
	for text, want := range map[string]bool{
		oldCluster: true,
		`{"apiVersion":"kubeadm.k8s.io/v1beta4"}`:                                           true,
		"apiVersion:\n  kubeadm.k8s.io/v1beta3\n":                                           true,
		"apiVersion: kubeadm.k8s.io/{{ version }}\n":                                        true,
		"# apiVersion: kubeadm.k8s.io/v1beta3\n":                                            false,
		"description: moves off kubeadm.k8s.io/v1beta3":                                     false,
		"\x7fELF\x00\x00" + oldCluster:                                                      false,
		"apiVersion: {{ a }}\nkind: InitConfiguration\n":                                    true,
		"apiVersion: {{ a }}\nkind: Pod\n":                                                  false,
		"api: kubeadm.k8s.io/v1beta3\n":                                                     true,
		"- group: kubeadm.k8s.io\n  version: v1beta3\n":                                     true,
		"- group: kubeadm.k8s.io\n  version: v1beta4\n- group: other\n  version: v1beta1\n": false,
		"kubeadmRef: {apiVersion: bootstrap.cluster.x-k8s.io/v1beta1}\n":                    false,
		"apiVersion: v1\nkind: Pod\n":                                                       false,
	} {
		if got := MentionsKubeadm([]byte(text)); got != want {
			t.Errorf("MentionsKubeadm(%q) = %v", text, got)
		}
	}
}

func TestPins(t *testing.T) {
	script := func(before, version string) string {
		return before + "\ncat >f <<EOF\n" + oldCluster + version + "\nEOF\n"
	}
	patch := "kubeadmConfigPatches:\n- |\n  " + strings.ReplaceAll(oldCluster, "\n", "\n  ") + "\n"
	for input, want := range map[string]string{
		oldCluster: "",
		oldCluster + "kubernetesVersion: v1.31.0 # was 1.29.1\n":         "",
		oldCluster + "kubernetesVersion: stable\nclusterName: a1.2\n":    "",
		oldCluster + "kubernetesVersion: 1.30.14\n":                      "3: it is for Kubernetes 1.30",
		oldCluster + "kubernetesVersion: \"stable-1.29\"\n":              "3: it is for Kubernetes 1.29",
		oldCluster + "kubernetesVersion: {{ v | default('v1.28.2') }}\n": "3: it is for Kubernetes 1.28",
		script("V=1.29.3", "kubernetesVersion: v${V}"):                   "1: it is for Kubernetes 1.29",
		script("apt-get install kubeadm=1.27.1-00", ""):                  "1: it is for Kubernetes 1.27",
		script(": ${K8S_VERSION:=1.26.0}", ""):                           "1: it is for Kubernetes 1.26",
		script("OLD_KUBE_VERSION=1.26.0", "kubernetesVersion: v1.33.4"):  "",
		script("KUBE_VIP_VERSION=1.0.1 CNI_VERSION=1.2.0", ""):           "",
		patch: "0: it names no node image",
		"nodes: [{image: 'kindest/node:v1.35.0'}]\n" + patch: "1: it is for Kubernetes 1.35, and kind",
		"nodes: [{image: 'kindest/node:v1.36.1'}]\n" + patch: "",
		newCluster + "kubernetesVersion: v1.30.0\n":          "",

		script("K8S = '1.28.2'", "kubernetesVersion: v#{K8S}"): "1: it is for Kubernetes 1.28",
		script("K8S = '1.27.2'", "kubernetesVersion: #{K8S}"):  "1: it is for Kubernetes 1.27",

		script("variable \"v\" {\n  default = \"1.29.1\"\n}", "kubernetesVersion: ${var.v}"): "1: it is for",

		script("variable \"v\" {\n}\nvariable \"w\" {\n  default = 1.2\n}", "kubernetesVersion: ${var.v}"): "",
	} {
		got := ""
		if pin := mustMigrate(t, input).Pin; pin != nil {
			got = fmt.Sprintf("%d: %s", pin.Line, pin.Reason)
		}
		if !strings.HasPrefix(got, want) || want == "" && got != "" {
			t.Errorf("got pin %q, want %q, in\n%s", got, want, input)
		}
	}
}
