package upgrade

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

func TestImageEdited(t *testing.T) {
	for _, test := range []struct {
		component, live, origin, next string
		want                          bool
	}{
		{kubeadm.Scheduler, "r/s:v1.33.4", "r/s:v1.33.4", "r/s:v1.34.3", false},
		{kubeadm.Scheduler, "mine/s:v1.33.4", "r/s:v1.33.4", "r/s:v1.34.3", true},
		{kubeadm.Scheduler, "mine/s:v1.33.4", "r/s:v1.33.4", "mine/s:v1.34.3", false},
		{kubeadm.Scheduler, "r/s:v1.33.2", "r/s:v1.33.4", "r/s:v1.33.4", true},
		{kubeadm.Scheduler, "r/s:v1.33.4@sha256:1", "r/s:v1.33.4", "r/s:v1.34.3", true},
		{kubeadm.Scheduler, "r/s:v1.33.4", "r/s:v1.34.3", "r/s:v1.34.3", false}, // kubeadm was interrupted
		{kubeadm.Scheduler, "registry.k8s.io/kube-scheduler:v1.33.4", "r/s:v1.33.4", "r/s:v1.34.3", false},
		{kubeadm.APIServer, "r/a:v1.33.4-fix", "r/a:v1.33.4-fix", "r/a:v1.34.3", true},
		{kubeadm.Etcd, "r/e:3.5.32-0", "r/e:3.5.21-0", "r/e:3.6.5-0", false},
		{kubeadm.Etcd, "quay.io/e:v3.5.32", "r/e:3.5.21-0", "r/e:3.6.5-0", true},
		{kubeadm.Etcd, "quay.io/e:v3.5.32", "r/e:3.5.21-0", "r/e:3.5.21-0", false},
	} {
		if got := imageEdited(test.component, test.live, test.origin, test.next, "v1.33.4"); got != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}

func TestPendingArgsAreLeftOutOfTheOrigin(t *testing.T) {
	_, live := kubeadm.ParseFlags([]string{"--a=1", "--b=5"})
	for _, text := range []string{
		`{apiVersion: kubeadm.k8s.io/v1beta4, etcd: {local: {extraArgs: [{name: a, value: "1"}, {name: b, value: "2"}, {name: c, value: "3"}]}}}`,
		`{apiVersion: kubeadm.k8s.io/v1beta3, etcd: {local: {extraArgs: {a: "1", b: "2", c: "3"}}}}`,
	} {
		config, err := kubeadm.ParseClusterConfiguration(text)
		if err == nil {
			config, err = withoutArgs(config, map[string][]string{
				kubeadm.Etcd: argsNotIn(config.ExtraArgs(kubeadm.Etcd), live), kubeadm.Scheduler: nil,
			})
		}
		if got := config.ExtraArgs(kubeadm.Etcd); err != nil ||
			!slices.Equal(got, kubeadm.Args{{Name: "a", Value: "1"}}) {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
}

func TestOmittedFields(t *testing.T) {
	const defaults = "{clusterName: kubernetes, certificateValidityPeriod: 8760h, dns: {disabled: false}, etcd: " +
		"{local: {dataDir: /var/lib/etcd}}}"
	for _, test := range []struct {
		stored, next, want string
		blocking           int
	}{
		{defaults, "{}", "", 0},
		{"networking: {podSubnet: 10.0.0.0/8}", "{}", "networking.podSubnet", 1},
		{"networking: {podSubnet: 10.0.0.0/8}", `networking: {podSubnet: ""}`, "", 0},
		{
			"etcd: {external: {endpoints: [a], caFile: b}}", "etcd: {external: {endpoints: [a]}}",
			"etcd.external.caFile", 1,
		},
		{"featureGates: {A: false, B: true}", "featureGates: {B: true}", "featureGates.A", 1},
		{"featureGates: {A: true}", "featureGates: {}", "", 0},
		{"apiServer: {extraArgs: [{name: a}]}", "apiServer: {}", "apiServer.extraArgs", 1},
		{"apiServer: {extraArgs: [{name: a}]}", "apiServer: {extraArgs: [{name: b}]}", "a from apiServer.extraArgs", 0},
	} {
		got := checkOmitted("--config", "", test.stored, test.next)
		if got.Blocking() != test.blocking || (len(got) == 0) != (test.want == "") ||
			len(got) > 0 && !strings.Contains(got[0].Problem, test.want) {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}

func TestSkipsThatKubeadmIgnores(t *testing.T) {
	skips := func(version, phase string) int {
		return checkSkips(version, commandOptions{SkipPhases: []string{phase}}).Blocking()
	}
	got := []int{
		skips("v1.31.4", "kubelet-config"), skips("v1.30.3", "addon"), skips("v1.31.4", "preflight"),
		skips("v1.32.0", "kubelet-config"),
	}
	if !slices.Equal(got, []int{1, 1, 0, 0}) {
		t.Errorf("got %v", got)
	}
}

func TestEtcdIsTriedOncePerChange(t *testing.T) {
	member := func(command string) staticpod.Manifests {
		return staticpod.Manifests{
			kubeadm.Etcd: {Spec: corev1.PodSpec{Containers: []corev1.Container{{Command: strings.Fields(command)}}}},
		}
	}
	upgrades := []*nodeUpgrade{
		{current: member("etcd --name=a"), next: member("etcd --name=a --x")},
		{current: member("etcd --name=b"), next: member("etcd --name=b --x")},
		{current: member("etcd --name=c --y"), next: member("etcd --name=c --y")},
		{},
	}
	if got := etcdTrials(upgrades); !slices.Equal(got, upgrades[1:2]) {
		t.Errorf("got %d trials", len(got))
	}
}

func TestUnusedKubeletConfig(t *testing.T) {
	const used = "/etc/kubernetes/kubelet-config.yaml"
	if got := checkUnusedConfig("n1", used, staticpod.Patches{"kubeletconfiguration.yaml": nil},
		true); got.Blocking() != 1 || !strings.Contains(got[0].Problem, used) {
		t.Errorf("with a patch: %v", got)
	}
	if got := checkUnusedConfig("n1", used, staticpod.Patches{"etcd.yaml": nil}, false); len(got) > 0 {
		t.Errorf("without one: %v", got)
	}
}
