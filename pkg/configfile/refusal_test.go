package configfile

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

const (
	newCluster   = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n"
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
		"Latin-1 value": {oldCluster + "clusterName: z\xFCrich\n", ":3: this value is not UTF-8", broken},
		"cut UTF-16":    {"\xFF\xFEa\x00b", "broken UTF-16", broken},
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
		"unknown kind": {
			"apiVersion: kubeadm.k8s.io/v1beta3\nkind: KubeletConfiguration\n",
			`:2: cannot migrate kind "KubeletConfiguration"`, broken,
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
		"too large":               {oldCluster + strings.Repeat("#", MaxSize), "larger than 16 MiB", broken},
		"too many values": {
			oldCluster + "a: [" + strings.Repeat("a,", maxSeparators) + "]", "millions of values", broken,
		},
		"deep": {
			oldCluster + "a: " + strings.Repeat("[", 500) + strings.Repeat("]", 500), ":3: nested more than", broken,
		},
		"very deep":  {oldCluster + "a: " + strings.Repeat("[", 1<<20), ":3: nested more than", broken},
		"alias loop": {oldCluster + "a: &a [*a]\n", ":3: nested more than", broken},
		"alias bomb": {oldCluster + aliasBomb(), "aliases expand to far more", broken},

		"Jinja": {
			oldCluster + "{% if ha %}\ncontrolPlaneEndpoint: lb\n{% endif %}\n",
			":1: this template or script holds an old", template,
		},
		"Helm": {
			oldCluster + "clusterName: {{ .Values.name }}\n", ":1: this template or script", template,
		},
		"generated arguments": {
			oldCluster + "scheduler:\n  extraArgs:\n    ${arguments}\n", "extraArgs is a placeholder", template,
		},
		"generated version": {
			"apiVersion: kubeadm.k8s.io/{{ version }}\nkind: InitConfiguration\n", "placeholder", template,
		},
		"half-migrated Jinja": {
			"apiVersion: kubeadm.k8s.io/v1beta4\nscheduler:\n  extraArgs:\n{% if a %}\n    v: b\n",
			":5: this template", template,
		},
		"generated names": {
			newCluster + "scheduler:\n  extraArgs:\n{% for k in a %}\n    {{ k }}: b\n", ":6: this template", template,
		},
		"flow map in Jinja": {
			newCluster + "{% if a %}\nscheduler:\n  extraArgs: {v: b}\n", ":5: this template", template,
		},
		"timeout in Jinja": {
			newCluster + "discovery:\n{% if a %}\n  file: {}\n  timeout: 1m\n", ":6: this template", template,
		},
		"version from Helm": {
			"apiVersion: {{ .Values.api }}\nkind: ClusterConfiguration\n" + oldArguments, ":5: this template", template,
		},
		"version from a variable": {
			"apiVersion: ${API}\nkind: ClusterConfiguration\n" + oldArguments,
			":1: the kubeadm apiVersion is a template", template,
		},
		"half-migrated variables": {
			"config: {apiVersion: kubeadm.k8s.io/v1beta4, kind: JoinConfiguration, discovery: {timeout: 1m}}\n",
			"is embedded", template,
		},
		"condition in comments": {
			oldCluster + oldArguments + "    # {% if a %}\n    b: c\n    # {% endif %}\n",
			":6: this template holds", template,
		},
		"loop in comments": {
			oldCluster + "# {{- range .Values.a }}\n" + oldArguments + "# {{- end }}\n",
			":3: this template holds", template,
		},
		"script": {
			"#!/bin/sh\ncat <<EOF\n" + oldCluster + "EOF\n", ":3: this template or script", template,
		},
		"cloud-init": {
			"#cloud-config\nwrite_files:\n- content: |\n" + indented,
			":3: an old kubeadm document is embedded", template,
		},
		"variables": {
			"kubeadm_config:\n" + indented, ":2: an old kubeadm document is embedded", template,
		},
		"kind": {
			"apiVersion: kind.x-k8s.io/v1alpha4\nkubeadmConfigPatches:\n- |\n" + indented,
			":3: this kind patch", template,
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
