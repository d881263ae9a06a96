package configfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"
)

const oldCluster = "apiVersion: kubeadm.k8s.io/v1beta3\nkind: ClusterConfiguration\n"

type example struct{ name, in, out, warnings string }

func examples(t testing.TB) []example {
	archive, err := txtar.ParseFile("testdata/migrations.txtar")
	if err != nil {
		t.Fatal(err)
	}
	var all []example
	for _, file := range archive.Files {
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
				if got.BadField != (e.name == "bad-fields" || e.name == "configmap-list") {
					t.Errorf("BadField = %v for %q", got.BadField, got)
				}
			}
		})
	}
}

// However a file is saved, its migration is saved the same way.
func TestWaysOfSaving(t *testing.T) {
	crlf := func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }
	encoded := func(e encoding) func(string) string {
		return func(text string) string { return string(e.encode(crlf(text))) }
	}
	for name, save := range map[string]func(string) string{
		"CRLF":                 crlf,
		"no final break":       func(text string) string { return strings.TrimSuffix(text, "\n") },
		"CRLF, no final break": func(text string) string { return crlf(strings.TrimSuffix(text, "\n")) },
		"byte-order mark":      func(text string) string { return "\xEF\xBB\xBF" + text },
		"UTF-16LE":             encoded(encoding{utf16LE, true}),
		"UTF-16BE":             encoded(encoding{utf16BE, true}),
		"UTF-16LE, unmarked":   encoded(encoding{utf16LE, false}),
		"Latin-1 comment":      func(text string) string { return "# f\xFCr Z\xFCrich\n" + text },
	} {
		for _, e := range examples(t) {
			if name == "Latin-1 comment" && e.name == "json-escapes" {
				continue // With a comment it is YAML, which has no such escapes.
			}
			t.Run(name+"/"+e.name, func(t *testing.T) {
				if diff := cmp.Diff(save(e.out), string(mustMigrate(t, save(e.in)).Output)); diff != "" {
					t.Errorf("output (-want +got):\n%s", diff)
				}
			})
		}
	}
}

func TestUTF16(t *testing.T) {
	if got := Text([]byte("\xFF\xFEa\x00\x3D\xD8\x00\xDE")); got != "a😀" {
		t.Errorf("Text = %q", got)
	}
	if got := string(encoding{utf16BE, true}.encode("a😀")); got != "\xFE\xFF\x00a\xD8\x3D\xDE\x00" {
		t.Errorf("encode = %q", got)
	}
	for _, lone := range []string{"\x3D\xD8", "\x3D\xD8a\x00", "\x00\xDE", "\x00\xDE\x00\xDE"} {
		if _, err := Migrate("f", []byte("\xFF\xFE#\x00"+lone)); !strings.Contains(fmt.Sprint(err), "broken UTF-16") {
			t.Errorf("half a surrogate pair, %q: %v", lone, err)
		}
	}
	result := mustMigrate(t, string(encoding{utf16LE, true}.encode(oldCluster)))
	if !strings.Contains(fmt.Sprint(result.Warnings), "UTF-16, which kubeadm cannot read") {
		t.Errorf("warnings = %q", result.Warnings)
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
		`{"apiVersion":"kubeadm.k8s.io/v1beta4"}`:        true,
		"apiVersion:\n  kubeadm.k8s.io/v1beta3\n":        true,
		"apiVersion: kubeadm.k8s.io/{{ version }}\n":     true,
		"# apiVersion: kubeadm.k8s.io/v1beta3\n":         false,
		"description: moves off kubeadm.k8s.io/v1beta3":  false,
		"\x7fELF\x00\x00" + oldCluster:                   false,
		"apiVersion: {{ a }}\nkind: InitConfiguration\n": true,
		"apiVersion: {{ a }}\nkind: Pod\n":               false,
		"apiVersion: v1\nkind: Pod\n":                    false,
	} {
		if got := MentionsKubeadm([]byte(text)); got != want {
			t.Errorf("MentionsKubeadm(%q) = %v", text, got)
		}
	}
}
