package upgrade

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/release"
)

func TestParseVersion(t *testing.T) {
	for text, want := range map[string]string{
		"1.34.3": "v1.34.3", "v1.34": "v1.34", "v1.35.0-rc.1": "v1.35.0-rc.1",
		"": "", "latest": "", "1.034.3": "", "v1.34.3/../x": "", "1.29.0": "", "1.99.0": "",
	} {
		if got, err := ParseVersion(text); (err == nil) != (want != "") || err == nil && got != want {
			t.Errorf("ParseVersion(%q) = %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestRoute(t *testing.T) {
	latest := func(minor uint) (string, error) {
		if minor == 35 {
			return "", release.ErrNoRelease
		}
		return fmt.Sprintf("v1.%d.9", minor), nil
	}
	for _, test := range []struct{ name, from, to, via, running, want string }{
		{"the same version", "v1.33.4", "v1.33.4", "", "", "[v1.33.4]"},
		{"one minor", "v1.33.4", "v1.34.3", "", "", "[v1.34.3]"},
		{"each minor in turn", "v1.31.4", "v1.34.3", "", "", "[v1.32.9 v1.33.9 v1.34.3]"},
		{"a chosen version", "v1.31.4", "v1.34.3", "v1.33.1", "", "[v1.32.9 v1.33.1 v1.34.3]"},
		{"a minor that is begun", "v1.32.3", "v1.34.3", "", "v1.32.3 v1.33.4", "[v1.33.4 v1.34.3]"},
		{"never back to --via", "v1.32.3", "v1.34.3", "v1.33.1", "v1.33.4", "[v1.33.4 v1.34.3]"},
		{"a --via that is behind", "v1.33.4", "v1.34.3", "v1.33.4", "", "[v1.34.3]"},
		{"a --via that is not on the way", "v1.33.4", "v1.34.3", "v1.34.1", "", "must be a full version"},
		{"no release", "v1.34.3", "v1.36.3", "", "", "name one with --via"},
	} {
		versions, err := route(test.from, test.to, strings.Fields(test.via), strings.Fields(test.running), latest)
		if got := fmt.Sprint(versions, err); !strings.Contains(got, test.want) {
			t.Errorf("%s: got %s, want %s", test.name, got, test.want)
		}
	}
}

func TestConfigAt(t *testing.T) {
	const stored = `apiVersion: kubeadm.k8s.io/v1beta3
kind: ClusterConfiguration
kubernetesVersion: v1.30.3
apiServer:
  extraArgs:
    profiling: "false"
featureGates:
  PublicKeysECDSA: true
  EtcdLearnerMode: true
`
	for version, want := range map[string]struct{ api, holds, lacks string }{
		"v1.30.9": {kubeadm.V1beta3, "EtcdLearnerMode", "encryptionAlgorithm"},
		"v1.31.4": {kubeadm.V1beta4, "EtcdLearnerMode", "RSA"},
		"v1.33.4": {kubeadm.V1beta4, "name: profiling", "EtcdLearnerMode"},
		"v1.37.2": {kubeadm.V1beta4, "encryptionAlgorithm: ECDSA-P256", "PublicKeysECDSA"},
	} {
		_, config, err := configAt(stored, version)
		if err != nil || config.KubernetesVersion != version || config.APIVersion != want.api ||
			!strings.Contains(config.Text, want.holds) || strings.Contains(config.Text, want.lacks) {
			t.Errorf("%s: want %+v, got %v:\n%s", version, want, err, config.Text)
		}
	}
}

func TestEtcdPatchStep(t *testing.T) {
	for _, test := range []struct {
		from, to, chosen, tag string
		severity              check.Severity
	}{
		{"3.5.16", "3.5.21-0", "", "", ""},
		{"3.5.21", "3.6.5-0", "", "3.5.32-0", check.Warning},
		{"3.5.21", "3.6.5-0", "3.6.15-0 3.5.33-0", "3.5.33-0", check.Warning},
		{"3.5.21", "3.6.5-0", "3.5.22-0", "", check.Blocking},
		{"3.5.26", "3.6.5-0", "", "3.5.32-0", check.Warning},
		{"3.5.32", "3.6.5-0", "", "", ""},
		{"3.5.21", "3.6.5-0", "3.5.26-0", "3.5.26-0", check.Warning},
		{"3.6.8", "3.7.0-0", "", "3.6.11-0", check.Warning},
		{"3.5.32", "3.7.0-0", "", "", check.Blocking},
		{"3.6.5", "3.5.21-0", "", "", ""},
	} {
		tag, findings := etcdPatchStep(test.from, test.to, strings.Fields(test.chosen))
		if tag != test.tag || append(findings, check.Finding{})[0].Severity != test.severity {
			t.Errorf("%+v: got %q and %v", test, tag, findings)
		}
	}
}
