package configfile

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/yamledit"
)

const (
	newCluster   = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n"
	oldJoin      = "apiVersion: kubeadm.k8s.io/v1beta3\nkind: JoinConfiguration\n"
	oldArguments = "scheduler:\n  extraArgs:\n    v: b\n"
)

func aliasBomb() string {
	text := "a0: &a0 [x, x]\n"
	for i := 1; i < 30; i++ {
		text += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i, i-1)
	}
	return text
}

func TestRefusals(t *testing.T) {
	indented := "    " + strings.ReplaceAll(oldCluster, "\n", "\n    ")
	const template, broken = true, false
	for name, c := range map[string]struct {
		input, want string
		template    bool
	}{
		"duplicate key": {
			oldCluster + "clusterName: a\nclusterName: b\n",
			`:4: duplicate key "clusterName", first set on line 3`, broken,
		},
		"duplicate argument": {
			oldCluster + "scheduler:\n  extraArgs:\n    v: ${V}\n    \"v\": b\n", `:6: duplicate key "v"`, broken,
		},
		"duplicate in a ConfigMap": {"kind: ConfigMap\ndata:\n  ClusterConfiguration: |\n" + indented + "kind: b\n",
			`:6: in data.ClusterConfiguration: duplicate key "kind"`, broken},
		"bad indentation": {
			oldCluster + "etcd:\n  local:\n    a: b\n    c: d\n   e: f\ndns: {}\n", ":7: broken YAML", broken,
		},
		"tab": {
			oldCluster + "dns:\n  imageTag: a\n\timageRepository: b\n",
			":5: broken YAML: found a tab character that violates indentation (indent with spaces", broken,
		},
		"no-break space": {oldCluster + "clusterName:\u00A0a\ndns: {}\n", "no-break space", broken},
		"Markdown": {
			"```yaml\n" + oldCluster,
			":1: broken YAML: found character that cannot start any token (remove the Markdown", broken,
		},
		"open quote":     {oldCluster + "clusterName: \"a\ndns: {}\n", ":3: broken YAML", broken},
		"missing comma":  {"{\n\"a\": \"b\",\n\"c\": \"d\"\n\"e\": \"f\"\n}\n", ":4: broken YAML", broken},
		"first line":     {"a: b: c\n", ":1: broken YAML", broken},
		"unknown anchor": {oldCluster + "dns: *other\n", ":3: broken YAML: unknown anchor", broken},
		"foreign anchor": {
			"a: &a {}\n---\n" + oldCluster + "dns: *a\n", ":5: the anchor of *a is in another document", broken,
		},
		"Latin-1 value":         {oldCluster + "clusterName: z\xFCrich\n", ":3: this value is not UTF-8", broken},
		"cut UTF-16":            {"\xFF\xFEa\x00b", "broken UTF-16", broken},
		"half a UTF-16 pair":    {"\xFF\xFE#\x00\x3D\xD8a\x00", "broken UTF-16", broken},
		"UTF-16, unmarked":      {"a\x00:\x00", "UTF-16 without a byte-order mark", broken},
		"too many lines":        {oldCluster + strings.Repeat("\n", 200_000), "200,000 lines", broken},
		"too many placeholders": {oldCluster + strings.Repeat("# $A\n", 50_001), "50,000 placeholders", broken},
		"v1alpha": {
			"apiVersion: kubeadm.k8s.io/v1alpha2\nkind: MasterConfiguration\n",
			":1: kubeadm.k8s.io/v1alpha2 (MasterConfiguration", broken,
		},
		"v1alpha, undeclared": {"kind: MasterConfiguration\n", ":1: MasterConfiguration (v1alpha", broken},
		"mistyped group": {
			"apiVersion: kubeadm.k8s.io.v1beta3\nkind: InitConfiguration\n",
			`:1: unknown apiVersion "kubeadm.k8s.io.v1beta3"`, broken,
		},
		"mark before a separator": {
			oldCluster + "\uFEFF---\nkind: InitConfiguration\n", "has a byte-order mark", broken,
		},
		"future version": {
			"apiVersion: kubeadm.k8s.io/v2\nkind: InitConfiguration\n", "unknown apiVersion", broken,
		},
		"no kind": {"apiVersion: kubeadm.k8s.io/v1beta3\n", "has no kind", broken},
		"only a status": {
			"apiVersion: kubeadm.k8s.io/v1beta2\nkind: ClusterStatus\n", "ClusterStatus no longer exists", broken,
		},
		"forgotten dash": {
			oldCluster + "scheduler:\n  extraArgs:\n    name: v\n    value: x\n",
			":4: extraArgs has the keys name and value", broken,
		},
		"timeout as a map": {
			oldCluster + "apiServer:\n  timeoutForControlPlane: {minutes: 4}\n",
			":4: timeoutForControlPlane should be a duration", broken,
		},
		"broken, with a variable": {"apiVersion: kubeadm.k8s.io/v1beta4\na: ${A}\n b: c\n", ":3: broken YAML", broken},
		"too large":               {oldCluster + strings.Repeat("#", MaxSize), "larger than 2 MiB", broken},
		"too many values": {
			oldCluster + "a: [" + strings.Repeat("a,", yamledit.MaxValues) + "]", "more than 50,000 values", broken,
		},
		"deep": {
			oldCluster + "a: " + strings.Repeat("[", 500) + strings.Repeat("]", 500), ":3: nested more than", broken,
		},
		"very deep":  {oldCluster + "a: " + strings.Repeat("[", 20_000), ":3: nested more than", broken},
		"alias loop": {oldCluster + "a: &a [*a]\n", ":3: nested more than", broken},
		"alias bomb": {oldCluster + aliasBomb(), "aliases expand to far more", broken},

		"capitals": {
			oldCluster + "APIServer:\n  ExtraArgs: {v: b}\n", ":3: APIServer holds a field to convert", template,
		},
		"capitals, stamped": {
			strings.Replace(newCluster, "Cluster", "Join", 1) + "discovery:\n  Timeout: 1m\n",
			":4: Timeout holds a field", template,
		},
		"generated arguments": {
			oldCluster + "scheduler:\n  extraArgs:\n    ${arguments}\n", ":5: `${arguments}` may print", template,
		},
		"further arguments": {oldCluster + oldArguments + "$(cat more)\ndns: {}\n", ":6: `$(cat more)`", template},
		"arguments from Helm": {
			oldCluster + oldArguments + "{{- toYaml .a | nindent 4 }}\n", ":6: `{{- toYaml", template,
		},
		"arguments as one value":  {oldCluster + "scheduler:\n  extraArgs: {{ a }}\n", ":4: `extraArgs: {{", template},
		"arguments in a flow map": {oldCluster + "scheduler:\n  extraArgs: {a: b, $C}\n", ":4: `extraArgs", template},
		"arguments from ytt":      {oldCluster + "scheduler:\n  extraArgs: #@ more()\n", ":4: `extraArgs", template},
		"a generated component":   {oldCluster + "scheduler: <%= a %>\n", ":3: `scheduler: <%= a %>`", template},
		"an argument's switch":    {oldCluster + oldArguments + "    ${OFF}a: c\n", ":6: `${OFF}a: c`", template},
		"two branches on a line among arguments": {
			oldCluster + oldArguments + "    {% if a %}b: c{% else %}d: e{% endif %}\n", ":6: `{% if a %}", template,
		},
		"an indented value": {oldCluster + oldArguments + "    a: {{ .b | nindent 6 }}\n", ":6: `a: {{", template},
		"a condition that shares a line": {
			oldCluster + oldArguments + "    a: b{% if c %},d\n    d: e\n{% endif %}\n",
			":6: it cannot be told", template,
		},
		"a trim that moves a line": {
			oldCluster + oldArguments + "{% if c -%}\n    d: e\n{% endif %}\n", ":7: it cannot be told", template,
		},
		"a condition without an end": {oldCluster + "{% if a %}\n" + oldArguments, ":3: it cannot be told", template},
		"a conditional timeout": {
			oldJoin + "discovery:\n{% if a %}\n  timeout: 1m\n{% endif %}\n", ":5: timeout cannot be moved", template,
		},
		"a default timeout between tags": {
			oldJoin + "discovery:\n  file: {}\n  {% if a %}timeout: 5m{% endif %}\n",
			":5: the edit that this line", template,
		},
		"a timeout after its variable": {
			oldJoin + "{% set t = '1m' %}\ndiscovery:\n  timeout: {{ t }}\n", ":5: timeout cannot be moved", template,
		},
		"an annotated timeout": {
			oldJoin + "discovery:\n  #@ if/end a:\n  timeout: 1m\n  file: {}\n",
			":5: the edit that this line", template,
		},
		"a timeout with a conditional place": {
			oldCluster + "apiServer:\n  timeoutForControlPlane: 9m\n{% if a %}\n---\n" + oldJoin + "{% endif %}\n",
			":4: the edit that this line", template,
		},
		"generated version": {
			"apiVersion: kubeadm.k8s.io/{{ version }}\nkind: InitConfiguration\n", "placeholder", template,
		},
		"version from Helm": {
			"apiVersion: {{ .Values.api }}\nkind: ClusterConfiguration\n" + oldArguments,
			":1: the kubeadm apiVersion is a template", template,
		},
		"version from a variable": {
			"apiVersion: ${API}\nkind: ClusterConfiguration\n" + oldArguments,
			":1: the kubeadm apiVersion is a template", template,
		},
		"version by a condition": {
			"{% if a %}\napiVersion: kubeadm.k8s.io/v1beta4\n{% else %}\napiVersion: kubeadm.k8s.io/v1beta3\n" +
				"{% endif %}\nkind: InitConfiguration\n", ":4: a condition chooses the apiVersion", template,
		},
		"version by a condition in a string": {
			"a:\n  apiVersion: >-\n    {% if b %}\n    kubeadm.k8s.io/v1beta2\n    {% endif %}\n",
			":4: an old kubeadm API", template,
		},
		"version in an expression": {
			"apiVersion: {{ 'kubeadm.k8s.io/v1beta3' if a else b }}\nkind: InitConfiguration\n",
			":1: an old kubeadm API", template,
		},
		"version in a variable":        {"#!/bin/sh\nAPI=kubeadm.k8s.io/v1beta3\n", ":2: an old kubeadm API", template},
		"half a version in a variable": {"kubeadm_api_version: v1beta3\n", ":1: an old kubeadm API", template},
		"version in a JSON patch's target": {
			"patches:\n- version: v1beta3\n  group: kubeadm.k8s.io\n", ":2: an old kubeadm API", template,
		},
		"a document for each version": {
			"patches:\n- |\n" + indented + "\n- |\n" + strings.Replace(indented, "v1beta3", "v1beta4", 1),
			":3: this old ClusterConfiguration is kept beside", template,
		},
		"half-migrated, and not YAML": {
			newCluster + "{{ a }} b\nscheduler:\n  extraArgs:\n    v: b\n", ":6: this template", template,
		},
		"half-migrated variables": {
			"config: {apiVersion: kubeadm.k8s.io/v1beta4, kind: JoinConfiguration, discovery: {timeout: 1m}}\n",
			"is embedded", template,
		},
		"variables":              {"kubeadm_config:\n" + indented, ":2: an old kubeadm document is embedded", template},
		"a folded string":        {"config: >\n" + indented, ":2: an old kubeadm API", template},
		"a broken here-document": {"cat <<EOF\n" + oldCluster + " a: b\nEOF\n", "(line 4: broken YAML", template},
		"arguments that echo adds": {
			"cat >f <<EOF\n" + oldCluster + oldArguments + "EOF\necho '    a: b' >>f\n", ":8: this command", template,
		},
		"arguments that echo adds in a group": {
			"{\ncat <<EOF\n" + oldCluster + oldArguments + "EOF\necho '    a: b'\n} >f\n", ":9: this command", template,
		},
		"an argument that sed changes": {
			"cat >f <<EOF\n" + oldCluster + oldArguments + "EOF\nsed -i 's/v: b/v: c/' f\n",
			":8: this command", template,
		},
		"a section in a second here-document": {
			"cat <<EOF\n" + oldCluster + "EOF\ncat <<EOF\n" + oldArguments + "EOF\n", ":6: this text", template,
		},
		"arguments for a file that is spelled in two ways": {
			"cat >$F <<EOF\n" + oldCluster + oldArguments + "EOF\ncat >>${F} <<EOF\n    a: b\nEOF\n",
			":9: this text", template,
		},
		"a section in a second block string": {
			"- content: |\n" + indented + "\n- append: true\n  content: |\n    scheduler:\n      extraArgs: {v: b}\n",
			":7: this text", template,
		},
		"a here-document in double quotes": {
			"ssh a \"cat >f <<EOF\n" + oldCluster + "scheduler:\n  extraArgs:\n    v: 2\nEOF\n\"\n",
			":1: this here-document is inside double quotes", template,
		},
		"a value that prints a further argument": {
			oldCluster + "scheduler:\n  extraArgs:\n    v: b{{ '\\n    c: d' if a }}\n", ":5: `v: b{{", template,
		},
		"arguments that yq adds through a variable": {
			"cat >k.yaml <<EOF\n" + oldCluster + "EOF\nyq -i .scheduler.extraArgs.v=2 $F\n",
			":5: this command", template,
		},
		"arguments that Ansible inserts": {
			"- content: |\n" + indented + "\n- lineinfile:\n    insertafter: extraArgs\n", ":6: this command", template,
		},
		"arguments that a later block's command adds": {
			"- content: |\n" + indented + "\n- run: |\n    yq -i .scheduler.extraArgs.v=2 f\n",
			":6: this text", template,
		},
		"arguments that sed adds": {
			"cat >f <<EOF\n" + oldCluster + oldArguments + "EOF\nsed -i '/extraArgs/a\\    a: b' f\n",
			":8: this command", template,
		},
	} {
		t.Run(name, func(t *testing.T) {
			result, err := Migrate("in.yaml", []byte(c.input))
			var refusal *Error
			if !errors.As(err, &refusal) || result.Output != nil {
				t.Fatalf("got %q and error %v, want a refusal", result.Output, err)
			}
			if !strings.HasPrefix(err.Error(), "in.yaml:") || !strings.Contains(err.Error(), c.want) ||
				refusal.Template != c.template {
				t.Errorf("got %q (template: %v), want %q (template: %v)", err, refusal.Template, c.want, c.template)
			}
		})
	}
}

func TestTemplatesThatAreNotRefused(t *testing.T) {
	const newArguments = "scheduler:\n  extraArgs:\n    - name: v\n      value: b\n"
	const oneLine = "clusterName: '{% if a %}b{% endif %}{{ if .a }}c{{ end }}'\n"
	if got := mustMigrate(t, oldCluster+oneLine+oldArguments); string(got.Output) != newCluster+oneLine+newArguments {
		t.Errorf("a condition on one line gives\n%s", got.Output)
	}
	for _, current := range []string{
		newCluster + "scheduler:\n  extraArgs:\n{% for k in a %}\n    - name: {{ k }}\n      value: b\n{% endfor %}\n",
		newCluster + "scheduler:\n  extraArgs: {{ a | to_json }}\n",
		newCluster + "{% if a %}\ndiscovery:\n  file: {}\nother:\n  timeout: 1m\n",
		newCluster + "# {% if a %}\n" + newArguments + "# {% endif %}\n",
		"apiVersion: ${API}\nkind: ClusterConfiguration\n" + newArguments,
		"apiVersion: installer.example.com/v1alpha1\nkind: ClusterConfiguration\n" + oldArguments,
	} {
		if mustMigrate(t, current).Changed {
			t.Errorf("changed:\n%s", current)
		}
	}
}

func TestScriptsThatAreNotRefused(t *testing.T) {
	const document = oldCluster + "scheduler:\n  extraArgs:\n    v: 2\nEOF\n"
	for _, script := range []string{
		"a=\"$(cat <<EOF\n" + document + ")\"\n",
		"echo \"it's\" '\"' \\\" # 5\"\ncat >\"f\" <<EOF\n" + document,
		"ssh a \"cat >f <<EOF\n" + strings.Replace(document, "2", "'2'", 1) + "\"\n",
		"cat >f <<EOF\n" + document + "sed -i 's/token: .*/token: a/' f\necho 'note: done'\n",
		"cat >f <<EOF\n" + document + "cat >values.yaml <<EOF\ncontroller:\n  extraArgs:\n    a: b\nEOF\n",
	} {
		if !mustMigrate(t, script).Changed {
			t.Errorf("unchanged:\n%s", script)
		}
	}
}
