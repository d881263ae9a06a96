package kubeadm

import (
	"net/netip"
	"strings"
	"testing"
)

func TestReleaseOf(t *testing.T) {
	for version, supported := range map[string]bool{
		"v1.30.0": true, "1.37.2": true, "v1.33.4+vendor.1": true, "v1.29.9": false, "v1.38.0": false, "v2.33.0": false,
		"stable": false,
	} {
		if _, err := ReleaseOf(version); (err == nil) != supported {
			t.Errorf("%s: %v", version, err)
		}
	}
}

func TestGates(t *testing.T) {
	off, on := map[string]bool{GateNodeLocalCRISocket: false, GateLocalMode: false},
		map[string]bool{GateNodeLocalCRISocket: true}
	for _, test := range []struct {
		minor                      uint
		configured                 map[string]bool
		instanceFile, localKubelet bool
	}{
		{30, nil, false, true}, {31, on, false, true}, {32, on, true, true}, {33, nil, false, true},
		{33, off, false, false},
		{34, nil, true, true}, {34, off, false, false}, {35, off, false, true}, {36, off, true, true},
		{37, nil, true, true},
	} {
		release := Release{Minor: test.minor}
		if got := release.GateEnabled(GateNodeLocalCRISocket, test.configured); got != test.instanceFile {
			t.Errorf("1.%d with %v: NodeLocalCRISocket is %t", test.minor, test.configured, got)
		}
		if got := release.KubeletUsesLocalAPIServer(test.configured); got != test.localKubelet {
			t.Errorf("1.%d with %v: a local kubelet is %t", test.minor, test.configured, got)
		}
	}
}

func TestExtraArgsInBothAPIs(t *testing.T) {
	for _, text := range []string{
		"{apiVersion: kubeadm.k8s.io/v1beta3, scheduler: {extraArgs: {v: '2'}}}",
		"{apiVersion: kubeadm.k8s.io/v1beta4, scheduler: {extraArgs: [{name: v, value: '2'}]}}",
	} {
		config, err := ParseClusterConfiguration(text)
		if args := config.ExtraArgs(Scheduler); err != nil || len(args) != 1 || args[0] != (Arg{"v", "2"}) {
			t.Errorf("%s: %v %v", text, args, err)
		}
	}
}

func TestInitConfigDropsOnlyRemovedGates(t *testing.T) {
	config, err := ParseClusterConfiguration(
		`{apiVersion: kubeadm.k8s.io/v1beta4, kubernetesVersion: v1.33.4, clusterName: kept,
  featureGates: {EtcdLearnerMode: true, NodeLocalCRISocket: true}}`)
	if err != nil {
		t.Fatal(err)
	}
	text, err := InitConfig(config,
		NodeIdentity{Name: "123", Endpoint: netip.MustParseAddrPort("[fd00::1]:6443")}, "/patches")
	if err != nil || strings.Contains(string(text), "EtcdLearnerMode") {
		t.Fatalf("%v\n%s", err, text)
	}
	for _, want := range []string{
		"NodeLocalCRISocket: true", "clusterName: kept", `name: "123"`, "advertiseAddress: fd00::1",
	} {
		if !strings.Contains(string(text), want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}
