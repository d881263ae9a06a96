//go:build linux && e2e && matrix

package lab

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TestMatrixLab shows that each kind of lab is a working cluster, and is what its options say.
func TestMatrixLab(t *testing.T) {
	for _, test := range []struct {
		name    string
		options Options
		check   func(*testing.T, *Cluster)
	}{
		{"stacked", Options{}, checkMachines},
		{"ipv6", Options{IPv6: true}, checkIPv6},
		{"external-etcd", Options{ExternalEtcd: true}, checkExternalEtcd},
		{"external-ca", Options{ExternalCA: true}, checkExternalCA},
		{"no-endpoint", Options{NoEndpoint: true}, checkNoEndpoint},
	} {
		t.Run(test.name, func(t *testing.T) {
			test.options.Workers, test.options.Log = 1, t.Output()
			c, err := Up(t.Context(), test.options)
			must(t, err)
			t.Cleanup(func() { checkDown(t) })
			checkWebhook(t, c)
			test.check(t, c)
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func joinControlPlane(t *testing.T, c *Cluster) {
	t.Helper()
	_, err := c.JoinControlPlane(t.Context(), 3)
	must(t, err)
	secrets, err := c.secrets().List(t.Context(), metav1.ListOptions{})
	must(t, err)
	for _, secret := range secrets.Items {
		t.Errorf("Secret %s was left behind", secret.Name)
	}
}

func checkAbsent(t *testing.T, node *Node, path string) {
	t.Helper()
	if _, err := node.ReadFile(t.Context(), path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%s on %s: got %v, want no such file", path, node.Name, err)
	}
}

func checkMachines(t *testing.T, c *Cluster) {
	ctx, node := t.Context(), c.Node(2)
	if _, err := Up(ctx, Options{}); err == nil || !strings.Contains(err.Error(), "up already") {
		t.Fatalf("a second Up: got %v, want a refusal", err)
	}
	stop := c.Probe(ctx)
	const path = "/opt/a b/$x"
	must(t, node.WriteFile(ctx, path, []byte("kept\x00"), 0o640))
	must(t, node.PowerOff(ctx))
	if _, err := node.Run(ctx, "true"); err == nil {
		t.Error("a node that is off ran a command")
	}
	must(t, node.PowerOn(ctx))
	if got := stop(); got.Total == 0 || got.Failed > 0 {
		t.Errorf("the probe, while a worker restarted: %+v", got)
	}
	if content, err := node.ReadFile(ctx, path); err != nil || string(content) != "kept\x00" {
		t.Errorf("after a power cycle the file holds %q, %v", content, err)
	}
	if mode, err := node.Run(ctx, "systemd-run", "--wait", "--pipe", "stat", "-c", "%a", "/opt/a b/$$x"); err != nil ||
		mode != "640\n" {
		t.Errorf("the file's mode, through systemd-run: %q, %v", mode, err)
	}
	must(t, eventually(ctx, readyTimeout, "the kubelet to start again", func(ctx context.Context) error {
		_, err := node.Run(ctx, "curl", "-sSf", "http://127.0.0.1:10248/healthz")
		return err
	}))
	if journal, err := node.Run(ctx, "journalctl", "-u", "kubelet"); err != nil ||
		strings.Count(journal, `"Started kubelet"`) < 2 {
		t.Errorf("the journal does not show the kubelet starting in both boots: %v", err)
	}
	attached, err := Attach()
	must(t, err)
	if nodes, err := output(attached.Command(ctx, "kubectl", "get", "nodes", "-o", "name")); err != nil ||
		nodes != "node/n1\nnode/n2\n" {
		t.Errorf("kubectl on the workstation: %q, %v", nodes, err)
	}
	joinControlPlane(t, attached)
}

func checkIPv6(t *testing.T, c *Cluster) {
	joinControlPlane(t, c)
	pods, err := c.Client().CoreV1().Pods(corev1.NamespaceAll).List(t.Context(), metav1.ListOptions{})
	must(t, err)
	for _, pod := range pods.Items {
		if !strings.HasPrefix(pod.Status.PodIP, "fd00:") {
			t.Errorf("%s has address %q", pod.Name, pod.Status.PodIP)
		}
	}
}

func checkExternalEtcd(t *testing.T, c *Cluster) {
	checkAbsent(t, c.Node(1), "/etc/kubernetes/manifests/etcd.yaml")
	checkAbsent(t, c.Node(2), ExternalEtcdDir+"/client.key")
	joinControlPlane(t, c)
}

func checkExternalCA(t *testing.T, c *Cluster) {
	joinControlPlane(t, c)
	must(t, c.PlaceExternalCAFiles(t.Context(), 2))
	for n := 1; n <= 3; n++ {
		_, err := c.Node(n).ReadFile(t.Context(), "/etc/kubernetes/pki/etcd/peer.key")
		must(t, err)
		for _, key := range caKeys {
			checkAbsent(t, c.Node(n), "/etc/kubernetes/pki/"+key)
		}
	}
}

func checkNoEndpoint(t *testing.T, c *Cluster) {
	if _, err := c.JoinControlPlane(t.Context(), 3); err == nil ||
		!strings.Contains(err.Error(), "controlPlaneEndpoint") {
		t.Errorf("got %v, want kubeadm's refusal", err)
	}
}

func checkDown(t *testing.T) {
	must(t, Down())
	must(t, Down())
	namespaces, err := filepath.Glob(netnsPath(workstationNetns + "*"))
	must(t, err)
	if left := slices.Concat(namespaces, nodeCgroups()); len(left) > 0 {
		t.Errorf("Down left %v", left)
	}
	mounts, err := os.ReadFile("/proc/self/mounts")
	must(t, err)
	if exists(statePath()) || strings.Contains(string(mounts), statePath()) {
		t.Errorf("Down left files or mounts in %s", statePath())
	}
	commands, err := filepath.Glob("/proc/[0-9]*/cmdline")
	must(t, err)
	for _, path := range commands {
		if argv, _ := os.ReadFile(path); strings.Contains(string(argv), statePath()) {
			t.Errorf("Down left the process %q", argv)
		}
	}
}
