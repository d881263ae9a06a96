package remove

import (
	"slices"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/etcd"
)

func TestAddressIsFoundOnlyWhole(t *testing.T) {
	address := apiAddress{hosts: []string{"n1", "10.0.0.1", "fd00::1"}, port: "6443"}
	for _, c := range []struct {
		name, value string
		want        bool
	}{
		{"kubeconfig.conf", "server: https://10.0.0.1:6443\n", true},
		{"url", "https://[fd00::1]:6443/", true},
		{"url", "https://N1:6443", true},
		{"KUBERNETES_SERVICE_HOST", "10.0.0.1", true},
		{"k8s-service-host", "[fd00::1]", true},
		{"url", "https://110.0.0.1:6443", false},
		{"url", "https://10.0.0.1:64430", false},
		{"url", "https://10.0.0.1:9100", false},
		{"url", "https://main1:6443", false},
		{"KUBERNETES_SERVICE_HOST", "10.0.0.12", false},
		{"SYSLOG_HOST", "10.0.0.1", false},
	} {
		if got := address.inSetting(c.name, c.value); got != c.want {
			t.Errorf("%s=%q: got %v, want %v", c.name, c.value, got, c.want)
		}
	}
}

func TestQuorum(t *testing.T) {
	// A letter per member: healthy or dead. The first is removed.
	for members, refused := range map[string]bool{
		"h": true, "hh": false, "hhh": false, "hhd": true, "dhh": false, "ddhhh": false, "hddhh": true, "hdhhh": false,
	} {
		var status etcd.Status
		for i, health := range members {
			status.Members = append(status.Members, etcd.Member{
				ID: uint64(i + 1), Problem: map[rune]string{'d': "no answer"}[health],
			})
		}
		findings := checkQuorum(status, status.Members[0], "n1")
		if got := slices.ContainsFunc(findings,
			func(f check.Finding) bool { return f.Check == check.EtcdQuorum }); got != refused {
			t.Errorf("%s: refused is %v, want %v", members, got, refused)
		}
	}
}
