package endpoint

import (
	"crypto/x509"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/renewal"
)

func TestOldNamesAreRecorded(t *testing.T) {
	const before = "apiVersion: kubeadm.k8s.io/v1beta4\napiServer:\n  certSANs:\n  - Kept.example # why\n" +
		"controlPlaneEndpoint: 10.0.0.100:6443\nfuture: field\n"
	const want = "apiVersion: kubeadm.k8s.io/v1beta4\napiServer:\n  certSANs:\n  - Kept.example # why\n" +
		"  - 10.0.0.100\n  - by-hand.example\n" +
		"controlPlaneEndpoint: \"new:6443\"\nfuture: field\n"
	config, err := kubeadm.ParseClusterConfiguration(before)
	if err != nil {
		t.Fatal(err)
	}
	j := &job{route: routeFrom(config.ControlPlaneEndpoint, "https://never-certified:6443")}
	j.controlPlane = []*node{{
		// The node holds the old endpoint, as a virtual address.
		Node: &cluster.Node{
			Machine: cluster.Machine{
				Name: "n1",
				Addresses: map[netip.Addr]string{
					netip.MustParseAddr("10.0.0.1"): "eth0", netip.MustParseAddr("10.0.0.100"): "eth0",
				},
			},
		},
		certificate: &x509.Certificate{
			DNSNames:    []string{"n1", "kubernetes", "kubernetes.default", "kept.example", "by-hand.example"},
			IPAddresses: []net.IP{net.ParseIP("10.96.0.1"), net.ParseIP("10.0.0.1"), net.ParseIP("10.0.0.100")},
		},
	}}
	for range 2 {
		j.config, err = withEndpoint(config, j.route.to)
		if err == nil {
			config, err = renewal.APIServerCertificate.WithNames(j.config, j.namesToRecord())
		}
		if err != nil || config.Text != want {
			t.Fatalf("got %v:\n%s", err, config.Text)
		}
	}
}

func TestRepoint(t *testing.T) {
	const info = "apiVersion: v1\nkind: Config\nclusters:\n- cluster:\n    server: https://old:6443 # why\n" +
		"  name: \"\"\n"
	if got, err := repoint(info, at("[fd00::1]:443")); err != nil ||
		got != strings.Replace(info, "old:6443", "[fd00::1]:443", 1) {
		t.Errorf("got %v:\n%s", err, got)
	}
	for _, broken := range []string{
		"", "users: s3cret", strings.Replace(info, "https://old:6443", `"https://\x6fld:6443"`, 1),
	} {
		if _, err := repoint(broken, at(newEndpoint)); err == nil || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q: got %v", broken, err)
		}
	}
}

func TestMentions(t *testing.T) {
	old := []Address{at("10.0.0.1:6443"), at("api.example.com:6443"), at("[fd00::1]:6443")}
	for text, want := range map[string]bool{
		"10.0.0.1": true, "--server=https://10.0.0.1:6443/x": true, "host: API.example.com.": true,
		"a,fd00:0::1,b": true, "https://[fd00::1]:6443": true,
		"10.0.0.12": false, "110.0.0.1": false, "https://10.0.0.1:2379": false, "my-api.example.com": false,
		"x.api.example.com": false,
		"fd00::12":          false, "https://[fd00::1]:2379": false,
	} {
		if mentions(text, old) != want {
			t.Errorf("mentions(%q) is not %t", text, want)
		}
	}
	spec := corev1.PodSpec{
		InitContainers: []corev1.Container{{Name: "wait", Args: []string{"--token=s3cret", "10.0.0.1"}}},
		Containers: []corev1.Container{
			{Env: []corev1.EnvVar{{Name: "URL", Value: "https://u:s3cret@api.example.com"}, {Name: "OTHER"}}},
		},
	}
	if got := placesInPod(spec, old); !slices.Equal(got, []string{"the command line of wait", "env URL"}) {
		t.Errorf("got %q", got)
	}
}

func TestProxied(t *testing.T) {
	environment := []corev1.EnvVar{
		{Name: "https_proxy", Value: "http://proxy:3128"}, {Name: "NO_PROXY", Value: "10.0.0.0/24,.internal"},
	}
	for address, want := range map[string]bool{
		"10.0.0.1:6443": false, "api.internal:6443": false, "api.example.com:6443": true,
	} {
		if proxied(environment, at(address)) != want || proxied(nil, at(address)) {
			t.Errorf("%s is misjudged", address)
		}
	}
}
