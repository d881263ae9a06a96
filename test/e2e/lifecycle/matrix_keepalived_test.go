//go:build e2e && matrix && linux

package lifecycle

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

const (
	virtualAddress  = "10.78.0.100"
	virtualEndpoint = virtualAddress + ":6443"
	keepalivedImage = "localhost/keepalived:test"

	// With no script that tracks the API server, the address stays on a node whose API server is stopped.
	keepalivedConfig = `vrrp_instance api {
  state MASTER
  interface eth0
  virtual_router_id 78
  priority 101
  advert_int 1
  virtual_ipaddress {
    ` + virtualAddress + `/24
  }
}
`
	keepalivedPod = `apiVersion: v1
kind: Pod
metadata: {name: keepalived, namespace: kube-system}
spec:
  hostNetwork: true
  containers:
    - name: keepalived
      image: ` + keepalivedImage + `
      args: [--dont-fork, --log-console, --vrrp, --use-file=/etc/keepalived/keepalived.conf]
      securityContext: {capabilities: {add: [NET_ADMIN, NET_BROADCAST, NET_RAW]}}
      volumeMounts:
        - {name: config, mountPath: /etc/keepalived/keepalived.conf}
        - {name: run, mountPath: /run}
        - {name: kubeconfig, mountPath: /admin.conf} # as kube-vip has it
  volumes:
    - {name: config, hostPath: {path: /etc/keepalived/keepalived.conf}}
    - {name: run, emptyDir: {}}
    - {name: kubeconfig, hostPath: {path: /etc/kubernetes/admin.conf}}
`
)

// loadKeepalived packs Debian's keepalived and its libraries into an image, for every node.
func (r rig) loadKeepalived(t *testing.T) {
	const program = "/usr/sbin/keepalived"
	harness.Must(t, r.Node(1).AddPrograms(t.Context(), "keepalived"))
	dir, image := t.TempDir(), lab.Image{
		Tag: keepalivedImage, Entrypoint: []string{program}, Programs: map[string]string{},
	}
	for i, path := range append(strings.Fields(r.Shell(t, 1, "ldd "+program+" | grep -o '/[^ ]*'")), program) {
		content, err := r.Node(1).ReadFile(t.Context(), path)
		harness.Must(t, err)
		image.Programs[path] = filepath.Join(dir, fmt.Sprint(i))
		harness.Must(t, os.WriteFile(image.Programs[path], content, 0o600))
	}
	archive := filepath.Join(dir, "image.tar")
	harness.Must(t, image.WriteArchive(archive))
	for _, node := range r.Nodes() {
		harness.Must(t, r.Node(node).LoadImages(t.Context(), archive))
	}
}

func (r rig) awaitOneHolder(t *testing.T) (holder int) {
	t.Helper()
	harness.Eventually(t, func() error {
		var holders []int
		for _, node := range r.Nodes() {
			if r.Shell(t, node, "ip -o address show to "+virtualAddress) != "" {
				holder, holders = node, append(holders, node)
			}
		}
		if len(holders) != 1 {
			return fmt.Errorf("the nodes %v hold the address", holders)
		}
		return nil
	})
	return holder
}

func TestMatrixKeepalived(t *testing.T) {
	r := rig{harness.Up(t, lab.Options{NoEndpoint: true, Workers: 2})}
	r.DiagnoseOnFailure(t)
	r.loadKeepalived(t)
	r.Write(t, 1, "/etc/keepalived/keepalived.conf", keepalivedConfig)
	r.Write(t, 1, "/etc/kubernetes/manifests/keepalived.yaml", keepalivedPod)
	r.awaitOneHolder(t)
	r.Plugin(t, "endpoint", "set", virtualEndpoint, "--yes").Exits(0)
	for _, kubeconfig := range []string{r.Kubeconfig(), r.PluginKubeconfig} {
		r.Kubectl(t, "--kubeconfig", kubeconfig, "config", "set-cluster", "kubernetes",
			"--server", "https://"+virtualEndpoint)
	}
	expectWorkloadsUntouched := r.Workload(t, 1, 2, 3)

	r.Plugin(t, "node", "n2", "n3", "--yes").Exits(0).Says(
		"static pod from n1: /etc/kubernetes/manifests/keepalived.yaml")
	harness.ExpectContains(t, r.Shell(t, 3, "cat /etc/keepalived/keepalived.conf"), "state BACKUP", "priority 100")
	if holder := r.awaitOneHolder(t); holder != 1 {
		t.Fatalf("the join moved the address to n%d", holder)
	}

	// A window on the holder, through whose API server the plugin talks.
	const serial = "sha256sum /etc/kubernetes/pki/apiserver.crt"
	before := r.Shell(t, 1, serial)
	r.Plugin(t, "certs", "renew", "--nodes", "n1", "--yes").Exits(0).DoesNotSay("restart-outage")
	if r.Shell(t, 1, serial) == before {
		t.Error("the window did not renew n1's certificate")
	}
	r.Shell(t, 1, "cmp /etc/kubernetes/admin.conf /proc/$(pgrep -ox keepalived)/root/admin.conf")

	for _, node := range []int{2, 3} {
		r.Shell(t, node, "mv /etc/kubernetes/manifests/keepalived.yaml /root/")
	}
	r.expectRefused(t, []string{"n1"}, "virtual-address: the last node that can hold")
	for _, node := range []int{2, 3} {
		r.Shell(t, node, "mv /root/keepalived.yaml /etc/kubernetes/manifests/")
	}

	harness.Eventually(t, func() error {
		if holder := r.awaitOneHolder(t); holder != 1 {
			return fmt.Errorf("n%d holds the address", holder)
		}
		return nil
	})
	r.Plugin(t, "remove", "n1", "--yes").Exits(0).Says("it holds the endpoint's address "+virtualAddress, "demoted")
	if r.awaitOneHolder(t) == 1 {
		t.Error("the worker still holds the address")
	}
	r.ExpectVoters(t, 2, "n2", "n3")
	r.expectDemoted(t, 1, virtualEndpoint)
	expectWorkloadsUntouched(t)
	r.ExpectNoLeftovers(t, 1, 2, 3)
}
