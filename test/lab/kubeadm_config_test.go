//go:build linux

package lab

import (
	"strings"
	"testing"
)

func TestInitConfig(t *testing.T) {
	for name, test := range map[string]struct {
		options      Options
		want, absent []string
	}{
		"defaults": {
			options: Options{Version: "1.33.4"},
			want: []string{
				"kubeadm.k8s.io/v1beta4", "controlPlaneEndpoint: 10.78.0.1:6443", "kubernetesVersion: v1.33.4",
				"- addon/coredns\n",
			},
			absent: []string{"external:", "preflight\n"},
		},
		"1.30": {
			options: Options{Version: "1.30.3"},
			want:    []string{"kubeadm.k8s.io/v1beta3"},
			absent:  []string{"v1beta4", "failCgroupV1"},
		},
		"IPv6": {
			options: Options{Version: "1.33.4", IPv6: true},
			want:    []string{"[fd00:78::1]:6443", "fd00:78::11"},
			absent:  []string{" 10."},
		},
		"no endpoint": {
			options: Options{Version: "1.33.4", NoEndpoint: true}, absent: []string{"controlPlaneEndpoint"},
		},
		"CoreDNS": {
			options: Options{Version: "1.30.3", CoreDNS: true},
			want:    []string{"- preflight\n"},
			absent:  []string{"addon/coredns"},
		},
		"extras are merged, and are not templates": {
			options: Options{
				Version:              "1.33.4",
				ClusterConfiguration: "networking: {dnsDomain: lab.test}\nclusterName: a{{.Version}}",
				KubeletConfiguration: "healthzPort: 0\noomScoreAdj: null",
			},
			want:   []string{"dnsDomain: lab.test", "podSubnet: 10.244.0.0/16", "a{{.Version}}", "healthzPort: 0"},
			absent: []string{"KubeletConfiguration\noomScoreAdj"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := &Cluster{record: record{Options: test.options}}
			config, err := c.initConfig(c.Node(1), "")
			if err != nil {
				t.Fatal(err)
			}
			for _, text := range test.want {
				if !strings.Contains(string(config), text) {
					t.Errorf("no %q in:\n%s", text, config)
				}
			}
			for _, text := range test.absent {
				if strings.Contains(string(config), text) {
					t.Errorf("%q in:\n%s", text, config)
				}
			}
		})
	}
}

func TestCheckOptionsRefuses(t *testing.T) {
	for want, options := range map[string]Options{
		"room for 0 to 8":                  {Version: "1.33.4", Workers: 9},
		"room for 0 to 6":                  {Version: "1.33.4", ControlPlanes: 3, Workers: 7},
		"serves 1 to 5":                    {Version: "1.33.4", ControlPlanes: 6},
		"without a controlPlaneEndpoint":   {Version: "1.33.4", ControlPlanes: 2, NoEndpoint: true},
		"-1 workers":                       {Version: "1.33.4", Workers: -1},
		`version "1.33"`:                   {Version: "1.33"},
		"ClusterConfiguration is not YAML": {Version: "1.33.4", ClusterConfiguration: "a: [b"},
		"must be a YAML mapping":           {Version: "1.33.4", KubeletConfiguration: "kubelet.yaml"},
	} {
		err := (&Cluster{record: record{Options: options}}).checkOptions()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
