// Package charts_test renders the charts with the helm on PATH.
package charts_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"
)

const withImage = "image.repository=registry.example.com/webhook,image.tag=v1"

func render(t *testing.T, values ...string) (string, error) {
	t.Helper()
	return helm(t, []string{"template", "--skip-tests", "--kube-version=1.30.0"}, values...)
}

func helm(t *testing.T, command []string, values ...string) (string, error) {
	t.Helper()
	if _, err := exec.LookPath("helm"); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skip("SKIPPED: no helm on PATH; `make test` provides one")
	}
	// Go's test cache notices a changed file only if the test itself has opened it.
	chart := t.TempDir()
	if err := os.CopyFS(chart, os.DirFS("cpjoin-webhook")); err != nil {
		t.Fatal(err)
	}
	args := slices.Concat(command, []string{"cpjoin", chart, "--namespace=cpjoin-system"})
	for _, value := range values {
		args = append(args, "--set", value)
	}
	output, err := exec.CommandContext(t.Context(), "helm", args...).CombinedOutput()
	return string(output), err
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	for values, says := range map[string]string{
		"mode=enforce":                                                "make image",
		"image.repository=a/b":                                        "image.tag",
		withImage + ",mode=lenient":                                   "mode",
		withImage + ",failurePolicy=Fail":                             "failurePolicy",
		withImage + ",criSocket.removal=sometimes":                    "removal",
		withImage + ",certificates.caLifetime=5s":                     "caLifetime",
		withImage + ",criSocket.verifyNodes=true,sweep.enabled=false": "sweep.enabled",
	} {
		if output, err := render(t, values); err == nil || !strings.Contains(output, says) {
			t.Errorf("%s: got %v: %.300s", values, err, output)
		}
	}
}

func TestRendering(t *testing.T) {
	digest := "sha256:" + strings.Repeat("a", 64)
	for _, tc := range []struct {
		values    string
		has, lack []string
	}{
		{
			"mode=enforce", []string{`"registry.example.com/webhook:v1"`, "kind: Secret"},
			[]string{"caBundle", "cert-manager.io", "failurePolicy: Fail"},
		},
		{"image.tag=,image.digest=" + digest, []string{"webhook@" + digest}, nil},
		{
			"certificates.certManager.enabled=true",
			[]string{"inject-ca-from: cpjoin-system/cpjoin-webhook", "kind: Issuer", "--tls-cert-file"},
			[]string{"kind: Secret"},
		},
		{
			"certificates.certManager.enabled=true,certificates.certManager.issuerRef.name=ours",
			[]string{"name: ours"}, []string{"kind: Issuer"},
		},
	} {
		output, err := render(t, withImage, tc.values)
		if err != nil {
			t.Fatalf("%s: %s", tc.values, output)
		}
		for _, text := range slices.Concat(tc.has, tc.lack) {
			if want := slices.Contains(tc.has, text); strings.Contains(output, text) != want {
				t.Errorf("%s: contains %q should be %t", tc.values, text, want)
			}
		}
	}
}

func TestNotesSayWhatEachChoiceDoes(t *testing.T) {
	for _, tc := range []struct {
		values, text string
		want         bool
	}{
		{"mode=enforce", "`always` would remove", true},
		{"mode=enforce", "blocks `kubectl drain`", true},
		{"replicaCount=1", "blocks `kubectl drain`", false},
		{"podDisruptionBudget.enabled=false", "blocks `kubectl drain`", false},
		{"criSocket.verifyNodes=true", "no effect", false},
		{"criSocket.verifyNodes=true,mode=audit", "no effect", true},
		{"criSocket.verifyNodes=true,criSocket.removal=never", "no effect", true},
		{"sweep.enabled=false", "not counted", true},
	} {
		output, err := helm(t, []string{"install", "--dry-run=client"}, withImage, tc.values)
		_, notes, found := strings.Cut(output, "\nNOTES:")
		if err != nil || !found {
			t.Fatalf("%s: %s", tc.values, output)
		}
		if strings.Contains(notes, tc.text) != tc.want {
			t.Errorf("%s: contains %q should be %t:%s", tc.values, tc.text, tc.want, notes)
		}
	}
}

func TestOnlyWhatIsTurnedOnMayWrite(t *testing.T) {
	for values, want := range map[string]string{
		"mode=enforce":            "patch nodes, patch pods",
		"criSocket.removal=never": "patch pods",
		"criSocket.verifyNodes=true": "create pods, delete pods, deletecollection pods, " +
			"patch nodes, patch pods",
		"criSocket.verifyNodes=true,mode=audit": "",
		"sweep.enabled=false":                   "",
	} {
		output, err := render(t, withImage, values)
		if err != nil {
			t.Fatalf("%s: %s", values, output)
		}
		var writes []string
		for document := range strings.SplitSeq(output, "\n---\n") {
			var role struct{ Rules []rbacv1.PolicyRule }
			if err := yaml.Unmarshal([]byte(document), &role); err != nil {
				t.Fatal(err)
			}
			for _, rule := range role.Rules {
				for _, verb := range rule.Verbs {
					if len(rule.ResourceNames) == 0 && rule.Resources[0] != "events" &&
						!slices.Contains([]string{"get", "list", "watch"}, verb) {
						writes = append(writes, verb+" "+strings.Join(rule.Resources, "+"))
					}
				}
			}
		}
		slices.Sort(writes)
		if got := strings.Join(writes, ", "); got != want {
			t.Errorf("%s: may %q, want %q", values, got, want)
		}
	}
}
