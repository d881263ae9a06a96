package check

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// expect wants exactly one finding for each text, which is a part of "SEVERITY NODE: PROBLEM; CURE".
func expect(t *testing.T, name string, findings Findings, want ...string) {
	t.Helper()
	var got []string
	for _, finding := range findings {
		got = append(got, fmt.Sprintf("%s %s: %s; %s", finding.Severity, finding.Node, finding.Problem, finding.Cure))
	}
	absent := func(text string) bool {
		return !slices.ContainsFunc(got, func(line string) bool { return strings.Contains(line, text) })
	}
	if len(got) != len(want) || slices.ContainsFunc(want, absent) {
		t.Errorf("%s: got %q, want %q", name, got, want)
	}
}

func versions(text string) map[string]string {
	byNode := map[string]string{}
	for field := range strings.FieldsSeq(text) {
		node, version, _ := strings.Cut(field, "=")
		byNode[node] = "v1." + version
	}
	return byNode
}

func TestSkew(t *testing.T) {
	for name, test := range map[string]struct{ target, apiServers, kubelets, kubeadms, staying, want string }{
		"one minor":                {"34.3", "a=33.4 b=33.4", "a=33.4 b=33.4 w=31.0", "a=33.1", "", ""},
		"resumed":                  {"34.3", "a=34.3 b=33.4", "a=34.3 b=33.4 w=33.4", "", "", ""},
		"one control-plane node":   {"34.3", "a=33.4 b=33.4", "a=33.4 b=33.4", "", "b", ""},
		"five minors in turn":      {"37.2", "a=32.3", "a=32.3 w=30.3", "", "", ""},
		"the same version":         {"34.3", "a=34.3", "a=34.3+vendor w=31.0", "", "", ""},
		"newer API server":         {"34.3", "a=35.0", "a=34.3", "", "", "blocking a: its API server is v1.35.0"},
		"an earlier patch":         {"34.3", "a=34.10", "a=34.10 w=34.10", "w=34.10", "", ""},
		"newer kubelet":            {"34.3", "a=33.4", "w=35.0", "", "", "blocking w: its kubelet is v1.35.0"},
		"API servers apart":        {"34.3", "a=34.3 b=32.3", "", "", "", "blocking b: its API server is v1.32.3"},
		"API servers would part":   {"34.3", "a=32.3 b=32.3", "", "", "b", "blocking b: its API server would stay"},
		"kubelet left behind":      {"36.0", "a=32.3", "w=32.3", "", "w", "blocking w: its kubelet stays at"},
		"kubelet left just enough": {"35.0", "a=32.3", "w=32.3", "", "w", ""},
		"kubelet waits too long":   {"34.3", "a=33.4", "w=30.3", "", "", "blocking w: its kubelet waits"},
		"worker goes first": {
			"34.3", "a=34.3 b=33.4", "w=33.4", "", "b", "blocking w: its kubelet would be v1.34.3",
		},
		"worker went first": {"34.3", "a=33.4", "w=34.3", "", "", "warning w: its kubelet is v1.34.3"},
		"unreadable":        {"34.3", "a=x", "w=33.4", "", "", "warning a: its API server's version"},
		"kubeadm of another minor": {
			"34.3", "a=33.4", "w=33.4", "w=32.0", "", "warning w: its installed kubeadm is v1.32.0, but",
		},
		"newer kubeadm": {
			"33.4", "a=33.4", "w=33.4", "w=34.0", "", "warning w: its installed kubeadm is v1.34.0, which",
		},
	} {
		moving := map[string]bool{"a": true, "b": true, "w": true, test.staying: false}
		findings := SkewViolations("v1."+test.target, versions(test.apiServers), versions(test.kubelets),
			versions(test.kubeadms), moving)
		expect(t, name, findings, optionally(test.want)...)
	}
}

func optionally(text string) []string {
	return slices.DeleteFunc([]string{text}, func(text string) bool { return text == "" })
}

func TestRemovedAPIs(t *testing.T) {
	called := []cluster.DeprecatedAPI{
		{Version: "v1", Resource: "endpoints"},
		{Group: "flowcontrol.apiserver.k8s.io", Version: "v1beta3", Resource: "flowschemas", RemovedIn: "1.32"},
	}
	expect(t, "before", RemovedAPIs("a", called, "v1.31.4"))
	for _, target := range []string{"v1.32.0", "v1.34.3"} {
		expect(t, target, RemovedAPIs("a", called, target),
			"blocking a: flowcontrol.apiserver.k8s.io/v1beta3 flowschemas is removed in 1.32")
	}
}

func TestCertificateExpiry(t *testing.T) {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	public, private, _ := ed25519.GenerateKey(nil)
	lasting := func(days int) string {
		template := &x509.Certificate{NotAfter: now.AddDate(0, 0, days)}
		der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
		if err != nil {
			t.Fatal(err)
		}
		return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	}
	kubeconfig := func(user string) string {
		return "{current-context: c, contexts: [{name: c, context: {user: u}}], users: [{name: u, user: {" +
			user + "}}]}"
	}
	embedding := func(days int) string {
		return kubeconfig("client-certificate-data: " + base64.StdEncoding.EncodeToString([]byte(lasting(days))))
	}
	config := kubeadm.ClusterConfiguration{
		CertificatesDir: "/pki", Etcd: kubeadm.EtcdConfig{External: &kubeadm.ExternalEtcd{CertFile: "/etcd.pem"}},
	}
	for name, test := range map[string]struct {
		path, content string
		renews        bool
		want          string
	}{
		"young":   {"/pki/apiserver.crt", lasting(91), false, ""},
		"renewed": {"/pki/apiserver.crt", lasting(5), true, ""},
		"not renewed": {
			"/pki/apiserver.crt", lasting(5), false, "warning a: /pki/apiserver.crt expires on 2026-01-06",
		},
		"expired": {
			"/pki/apiserver.crt", lasting(-1), true, "blocking a: /pki/apiserver.crt expired on 2025-12-31",
		},
		"old authority": {"/pki/ca.crt", lasting(300), true, "warning a: /pki/ca.crt expires"},
		"external CA":   {"/pki/front-proxy-client.crt", lasting(5), true, "external CA"},
		"external etcd": {"/etcd.pem", lasting(5), true, "external etcd"},
		"kubeconfig": {
			kubeadm.AdminKubeconfig, embedding(-1), true, "blocking a: /etc/kubernetes/admin.conf expired",
		},
		"super-admin": {
			kubeadm.SuperAdminKubeconfig, embedding(-1), true, "warning a: /etc/kubernetes/super-admin.conf expired",
		},
		"embedded kubelet": {kubeadm.KubeletKubeconfig, embedding(5), true, "kubelet-client-current.pem"},
		"rotating kubelet": {
			kubeadm.KubeletKubeconfig, kubeconfig("client-certificate: /var/lib/kubelet/pki/current.pem"), true, "",
		},
		"garbage": {
			"/pki/apiserver.crt", "garbage", true, "warning a: the expiry of /pki/apiserver.crt cannot be read",
		},
	} {
		files := host.Files{
			"/pki/ca.key": {}, "/pki/apiserver.key": {Data: []byte("key")}, test.path: {Data: []byte(test.content)},
		}
		expect(t, name, CertificateExpiry("a", files, config, test.renews, now), optionally(test.want)...)
	}
}

func TestFreeDisk(t *testing.T) {
	root := cluster.DiskSpace{FileSystem: "/dev/a", MountPoint: "/", Free: 100 << 20}
	capacity := cluster.Capacity{
		Dirs: map[string]cluster.DiskSpace{
			"/usr": root, "/var": root, "/etcd": {FileSystem: "/dev/b", Free: 100 << 20},
		},
	}
	expect(t, "apart", DiskTooFull("a", capacity, map[string]int64{"/usr": 60 << 20, "/etcd": 100 << 20}))
	expect(t, "together", DiskTooFull("a", capacity, map[string]int64{"/usr": 60 << 20, "/var": 60 << 20}),
		"blocking a: the upgrade needs 120 MiB for /usr and /var, and the file system at / has 100 MiB free")
}

func TestCgroups(t *testing.T) {
	expect(t, "v2", UnsupportedCgroups("a", cluster.Capacity{}, "v1.35.0", []byte("failCgroupV1: true")))
	for _, test := range []struct{ target, config, want string }{
		{"v1.34.3", "", ""},
		{
			"v1.35.0", "kind: KubeletConfiguration",
			"blocking a: it uses cgroup v1, which kubelet v1.35.0 refuses by default",
		},
		{"v1.37.2", "failCgroupV1: false", ""},
		{"v1.31.4", "failCgroupV1: true", "refuses because"},
		{"v1.30.3", "failCgroupV1: true", ""},
		{"v1.35.0", "failCgroupV1: [", "cannot be read"},
	} {
		expect(t, test.target+" "+test.config,
			UnsupportedCgroups("a", cluster.Capacity{CgroupV1: true}, test.target, []byte(test.config)),
			optionally(test.want)...)
	}
}

func TestRuntime(t *testing.T) {
	for _, test := range []struct{ runtime, target, want string }{
		{"containerd://1.6.20~ds1", "v1.34.3", ""},
		{"containerd://1.6.20~ds1", "v1.37.2", "warning : its containerd 1.6.20~ds1 lacks the CRI call RuntimeConfig"},
		{"containerd://1.7.27", "v1.38.0", "blocking"},
		{"containerd://1.5.9", "v1.30.3", "blocking : its containerd 1.5.9 lacks CRI v1"},
		{"containerd://2.0.0", "v1.38.0", ""},
		{"cri-o://1.33.2", "v1.34.3", "warning : its cri-o 1.33.2 is made for Kubernetes 1.33"},
		{"cri-o://1.34.0", "v1.34.3", ""},
		{"docker://24.0.7", "v1.37.2", ""},
		{"containerd://Unknown", "v1.37.2", ""},
	} {
		node := &corev1.Node{}
		node.Status.NodeInfo.ContainerRuntimeVersion = test.runtime
		expect(t, test.runtime+" "+test.target, OutdatedRuntime(node, test.target), optionally(test.want)...)
	}
}
