package main

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/cpjoin/cpjoin/pkg/configfile"
)

// configTree maps the paths of files to their contents.
type configTree map[string]string

func oldAndNewConfig(t *testing.T) (old, migrated string) {
	t.Helper()
	t.Chdir("testdata/migrate-config")
	samples := readConfigTree(t)
	return samples["old.yaml"], samples["new.yaml"]
}

// enterConfigTree makes a new directory with these files the current one.
func enterConfigTree(t *testing.T, files configTree) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, content := range files {
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func readConfigTree(t *testing.T) configTree {
	t.Helper()
	files := configTree{}
	err := filepath.WalkDir(".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(name)
		files[filepath.ToSlash(name)] = string(content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func runMigrateConfig(args, stdin string) (status int, stdout, stderr string) {
	streams, in, out, errOut := genericiooptions.NewTestIOStreams()
	in.WriteString(stdin)
	status = run(append([]string{"migrate-config"}, strings.Fields(args)...), streams)
	return status, out.String(), errOut.String()
}

func TestMigrateConfigFiles(t *testing.T) {
	old, migrated := oldAndNewConfig(t)
	const (
		oldJoin   = "apiVersion: kubeadm.k8s.io/v1beta3\nkind: JoinConfiguration\n"
		newJoin   = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: JoinConfiguration\n"
		duplicate = oldJoin + "kind: JoinConfiguration\n"
		template  = oldJoin + "{{ more_fields }}\n"
		misplaced = "criSocket: x\n"

		oldPinned = "apiVersion: kubeadm.k8s.io/v1beta3\nkind: ClusterConfiguration\nkubernetesVersion: v1.30.3\n"
		newPinned = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: v1.30.3\n"
		ignored   = "apiVersion: kubeadm.k8s.io/v1beta3\nkind: KubeletConfiguration\n"
		oldPatch  = "kubeadmConfigPatches:\n- |\n  apiVersion: kubeadm.k8s.io/v1beta3\n  kind: JoinConfiguration\n"
	)
	utf16 := "\xFF\xFE" + strings.Join(strings.Split(oldJoin, ""), "\x00") + "\x00"
	dump := "kind: ConfigMap\nmetadata: {name: kubeadm-config}\ndata:\n  ClusterConfiguration: |\n    " +
		strings.ReplaceAll(strings.TrimSpace(oldPinned), "\n", "\n    ") + "\n"
	python := func(document string) string { return "TEXT = \"\"\"\n" + document + "\"\"\"\n" }
	for name, c := range map[string]struct {
		files, written configTree
		args, stdin    string
		status         int
		// stdout is exact; stderr is a part, or "" for none at all.
		stdout, stderr string
	}{
		"print":          {files: configTree{"a,b": old}, args: "-f a,b", stdout: migrated},
		"standard input": {args: "-f -", stdin: old, stdout: migrated},
		"several files": {
			files: configTree{"a": strings.TrimSpace(old), "b": "\uFEFF" + oldJoin, "c": "---\n" + oldJoin},
			args:  "-f a -f b -f ./a -f c", stdout: migrated + "---\n" + newJoin + "---\n" + newJoin,
		},
		"not kubeadm's": {
			files: configTree{"a": "a: b\n"}, args: "-f a", stdout: "a: b\n", stderr: "warning: a: no kubeadm document",
		},
		"diff": {
			files: configTree{"a": oldJoin, "b": newJoin},
			args:  "-f . --diff",
			stdout: "--- a\n+++ a\n@@ -1,2 +1,2 @@\n" +
				"-apiVersion: kubeadm.k8s.io/v1beta3\n+apiVersion: kubeadm.k8s.io/v1beta4\n kind: JoinConfiguration\n",
		},
		"diff for patch": {
			files: configTree{"a b": "\uFEFF" + oldJoin},
			args:  "-f . --diff",
			stdout: "--- a b\t\n+++ a b\t\n@@ -1,2 +1,2 @@\n" +
				"-\uFEFFapiVersion: kubeadm.k8s.io/v1beta3\n+\uFEFFapiVersion: kubeadm.k8s.io/v1beta4\n" +
				" kind: JoinConfiguration\n",
		},
		"diff of UTF-16": {
			args: "-f - --diff", stdin: utf16, stderr: "UTF-16",
			stdout: "--- <stdin>\n+++ <stdin>\n@@ -1,2 +1,2 @@\n" +
				"-apiVersion: kubeadm.k8s.io/v1beta3\n+apiVersion: kubeadm.k8s.io/v1beta4\n kind: JoinConfiguration\n",
		},
		"check, old": {
			files: configTree{"a": old, "b": migrated}, args: "-f . --check", status: 1, stdout: "a needs migration\n",
		},
		"check, current": {files: configTree{"a": migrated}, args: "-f a --check"},
		"check, broken": {
			files: configTree{"a": duplicate, "b": old}, args: "-f . --check", status: 2, stdout: "b needs migration\n",
			stderr: "error: a:3: duplicate key",
		},
		"check, template": {
			files: configTree{"a.j2": template}, args: "-f . --check", status: 2,
			stderr: "error: a.j2:3: `{{ more_fields }}` may print",
		},
		"in place": {
			files: configTree{
				"a.yaml": old, "sub/b": oldJoin, "current.yaml": migrated, "chart.yaml": "{{ not: [yaml",
				"README.md":  old,
				"a.yaml.bak": old, ".git/x": old, "program": "\x7fELF\x00" + old, "note.yaml": "# " + oldJoin,
			},
			args:    "-f . --in-place",
			written: configTree{"a.yaml": migrated, "sub/b": newJoin},
			stderr:  "migrated a.yaml"},
		"one broken file stops every write": {
			files: configTree{"a": old, "b": duplicate}, args: "-f . --in-place", status: 2,
			stderr: "no file was written",
		},
		"one broken file stops the output": {
			files: configTree{"a": old, "b": duplicate}, args: "-f .", status: 2, stderr: "error: b:3:",
		},
		"a template stops nothing": {files: configTree{"a": old, "b.j2": template}, args: "-f . --in-place", status: 2,
			written: configTree{"a": migrated}, stderr: "error: b.j2:3:"},
		"UTF-16 comes out as UTF-8": {
			files: configTree{"a": utf16}, args: "-f a --in-place", written: configTree{"a": newJoin},
			stderr: "the result is UTF-8",
		},
		"pinned, printed": {
			files: configTree{"a": oldPinned}, args: "-f a", stdout: newPinned,
			stderr: "warning: a:3: it is for Kubernetes 1.30, and v1beta4 needs kubeadm 1.31",
		},
		"pinned, in place": {
			files: configTree{"a": oldPinned, "b": oldJoin}, args: "-f . --in-place", status: 2,
			written: configTree{"b": newJoin}, stderr: "error: a:3: not rewritten: it is for Kubernetes 1.30",
		},
		"pinned, with a destination": {
			files: configTree{"a": oldPinned}, args: "-f a --in-place --kubernetes-version 1.31",
			written: configTree{"a": newPinned}, stderr: "raise the version in this file",
		},
		"pinned, checked": {
			files: configTree{"a": oldPinned}, args: "-f a --check", status: 1, stdout: "a needs migration\n",
			stderr: "needs kubeadm 1.31",
		},
		"destination too old":  {args: "-f . --kubernetes-version v1.30.3", status: 2, stderr: "needs kubeadm 1.31"},
		"destination mistyped": {args: "-f . --kubernetes-version new", status: 2, stderr: "such as 1.34"},
		"kind, going to 1.35": {
			files: configTree{"a": oldPatch}, args: "-f a --in-place --kubernetes-version 1.35", status: 2,
			stderr: "only to nodes of 1.36 or later",
		},
		"kind, going to 1.36": {
			files: configTree{"a": oldPatch}, args: "-f a --in-place --kubernetes-version 1.36",
			written: configTree{"a": strings.ReplaceAll(oldPatch, "v1beta3", "v1beta4")}, stderr: "migrated a",
		},
		"a cluster's ConfigMap": {
			args: "-f - --kubernetes-version 1.31", stdin: dump, stdout: dump, stderr: "<stdin>:7: [config-kept-old]",
		},
		"a cluster's ConfigMap, checked": {
			args: "-f - --check", stdin: dump, status: 1, stdout: "<stdin> needs migration\n",
			stderr: "config-kept-old",
		},
		"an ignored document, checked": {
			files: configTree{"a": ignored}, args: "-f a --check", status: 1, stdout: "a needs migration\n",
			stderr: "kubeadm ignores this KubeletConfiguration",
		},
		"a version in a variable": {
			files: configTree{
				"a.j2": "apiVersion: '{{ api }}'\nkind: JoinConfiguration\n", "b.yml": "api: kubeadm.k8s.io/v1beta3\n",
			},
			args: "-f . --check --strict", status: 2, stderr: "error: b.yml:1: an old kubeadm API version",
		},
		"a current bystander": {
			files: configTree{"a": oldJoin, "b.py": python(newJoin), "Tiltfile": python(newJoin)},
			args:  "-f . --in-place", written: configTree{"a": newJoin}, stderr: "migrated a",
		},
		"an old bystander": {
			files: configTree{"a": oldJoin, "b.py": python(oldJoin)}, args: "-f . --in-place", status: 2,
			written: configTree{"a": newJoin}, stderr: "error: b.py:2:",
		},
		"a template without kubeadm": {
			files: configTree{"a.yaml": "{{- if .a }}\na: {{ .b }}: [\n{{- end }}\n"}, args: "-f a.yaml --check",
			stderr: "no kubeadm document found",
		},
		"exclude": {
			files:   configTree{"a": oldJoin, "x/b.py": python(oldJoin), "x/test/old/c": duplicate, "old/d": oldJoin},
			args:    "-f . --in-place --exclude *.py --exclude ./test/old/",
			written: configTree{"a": newJoin, "old/d": newJoin}, stderr: "migrated a",
		},
		"exclude, mistyped": {args: "-f . --exclude [a", status: 2, stderr: "not a pattern"},
		"misplaced field": {
			files: configTree{"a": oldJoin + misplaced}, args: "-f a", stdout: newJoin + misplaced,
			stderr: "warning: a:3: unknown field criSocket",
		},
		"strict": {
			files: configTree{"a": oldJoin + misplaced}, args: "-f a --strict --in-place", status: 2,
			stderr: "error: a:3: unknown field criSocket",
		},
		"strict, other warnings": {
			files: configTree{"a": newJoin + "nodeRegistration: {criSocket: /run/dockershim.sock}\n"},
			args:  "-f a --strict --check", stderr: "warning: a:3: dockershim",
		},
		"too large": {
			args: "-f -", stdin: old + strings.Repeat("\n", configfile.MaxSize), status: 2,
			stderr: "<stdin>: larger than 2 MiB",
		},
		"empty directory": {args: "-f . --check", stderr: "no kubeadm configuration found"},
		"missing file":    {args: "-f gone --check", status: 2, stderr: "gone"},
		"check in place": {
			files: configTree{"a": old}, args: "-f a --check --in-place", status: 2, stderr: "cannot be used with",
		},
		"stdin in place":    {args: "-f - --in-place", stdin: old, status: 2, stderr: "cannot rewrite standard input"},
		"mistyped flag":     {args: "-f a --chek", status: 2, stderr: "unknown flag"},
		"a file without -f": {args: "-f a b --check", status: 2, stderr: "put -f before each file"},
	} {
		t.Run(name, func(t *testing.T) {
			enterConfigTree(t, c.files)
			status, stdout, stderr := runMigrateConfig(c.args, c.stdin)
			if status != c.status || !strings.Contains(stderr, c.stderr) || c.stderr == "" && stderr != "" {
				t.Errorf("got status %d and %q, want %d and %q", status, stderr, c.status, c.stderr)
			}
			if diff := cmp.Diff(c.stdout, stdout); diff != "" {
				t.Errorf("stdout (-want +got):\n%s", diff)
			}
			want := configTree{}
			maps.Copy(want, c.files)
			maps.Copy(want, c.written)
			if diff := cmp.Diff(want, readConfigTree(t)); diff != "" {
				t.Errorf("files (-want +got):\n%s", diff)
			}
		})
	}
}

func TestMigrateConfigKeepsAnEditMadeMeanwhile(t *testing.T) {
	enterConfigTree(t, configTree{"a": "first", "b": "second"})
	var files []migratedFile
	for _, name := range []string{"a", "b"} {
		input, err := readConfigFile(name)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, migratedFile{input, configfile.Result{Output: []byte("migrated")}})
	}
	if err := os.WriteFile("b", []byte("edited meanwhile"), 0o644); err != nil {
		t.Fatal(err)
	}
	if err := rewriteFiles(files, t.Logf); err == nil || !strings.Contains(err.Error(), "it changed") {
		t.Errorf("err = %v", err)
	}
	if diff := cmp.Diff(configTree{"a": "first", "b": "edited meanwhile"}, readConfigTree(t)); diff != "" {
		t.Errorf("files (-want +got):\n%s", diff)
	}
}
