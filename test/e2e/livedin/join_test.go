//go:build e2e && matrix && linux

package livedin

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/staticpod"
	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

type joinRig struct{ *harness.Rig }

// TestMatrixLivedInJoin takes one cluster through what stands in a promotion's way, and then promotes its last workers.
func TestMatrixLivedInJoin(t *testing.T) {
	r := joinRig{harness.Up(t, lab.Options{Workers: 2})}
	t.Run("refusals", r.testRefusals)
	t.Run("a name for one node", r.testEndpointName)
	t.Run("a firewall that comes after the checks", r.testLateFirewall)
	if t.Run("the last workers, with haproxy", r.testLastWorkers) {
		t.Run("a dead member with no Node", r.testDeadMember)
	}
}

func (r joinRig) until(t *testing.T, node int, now, afterwards string) {
	t.Cleanup(func() { r.Shell(t, node, afterwards) })
	r.Shell(t, node, now)
}

// wall keeps the worker n3, and only it, from n2's API port.
func (r joinRig) wall(t *testing.T, more string) {
	r.until(t, 2, fmt.Sprintf(`nft 'add table inet wall
		add chain inet wall in { type filter hook input priority 0; }; add chain inet wall out { type filter hook output priority 0; }
		add rule inet wall in ip saddr %s tcp dport 6443 reject; %s'`, r.Node(3).Address, more),
		"nft delete table inet wall")
}

func (r joinRig) testRefusals(t *testing.T) {
	r.wall(t, fmt.Sprintf("add rule inet wall out ip daddr %s tcp dport 10250 reject", r.Node(1).Address))
	cpus := r.Kubectl(t, "get", "node", "n2", "-o", "jsonpath={.status.allocatable.cpu}")
	r.Apply(t, fmt.Sprintf(
		`{apiVersion: v1, kind: Pod, metadata: {name: large}, spec: {nodeName: n2, automountServiceAccountToken: false,
		terminationGracePeriodSeconds: 0, containers: [{name: large, image: %q, resources: {requests: {cpu: %q}}}]}}`,
		r.PauseImage(), cpus))
	// A certificate of another cluster's, which kubeadm would keep.
	r.until(t, 2, "kubeadm init phase certs all --cert-dir /root/other --kubernetes-version v"+r.Version()+
		" >/dev/null; cp /root/other/front-proxy-client.* /etc/kubernetes/pki/",
		"rm -r /root/other /etc/kubernetes/pki/front-proxy-client.*")
	r.Kubectl(t, "label", "node", "n2", "disk=ssd")
	r.Kubectl(t, "run", "pinned", "--image="+r.PauseImage(), `--overrides={"spec":{"nodeSelector":{"disk":"ssd"}}}`)
	defer r.Kubectl(t, "delete", "pod", "pinned", "--now")
	r.Kubectl(t, "wait", "--for=condition=Ready", "pod/pinned", "--timeout=2m")
	r.Kubectl(t, "label", "node", "n2", "disk-")
	r.Plugin(t, "node", "n2", "--dry-run").Exits(1).Says(
		"blocking [kubelet-admission:n2] a restart of the kubelet would kill pod default/pinned",
		"blocking [api-port:n2] n3 cannot reach", "blocking [kubelet-port:n2] it cannot reach n1's kubelet",
		"allow TCP port 6443", "port 10250", "ports 2379 and 2380", "blocking [node-capacity:n2]",
		"front-proxy-client.crt")
}

func (r joinRig) testEndpointName(t *testing.T) {
	for _, node := range r.Nodes() {
		r.Shell(t, node, fmt.Sprintf("echo %s cluster-endpoint >>/etc/hosts", r.Node(1).Address))
	}
	original := r.Kubectl(t, "-n", "kube-system", "get", "configmap", "kubeadm-config",
		"-o", "jsonpath={.data.ClusterConfiguration}")
	set := func(config string) {
		r.Kubectl(t, "-n", "kube-system", "patch", "configmap", "kubeadm-config",
			"-p", fmt.Sprintf(`{"data": {"ClusterConfiguration": %q}}`, config))
	}
	defer set(original)
	set(strings.Replace(original, r.Endpoint(), "cluster-endpoint:6443", 1))
	const finding = "[endpoint-is-node:n1] controlPlaneEndpoint cluster-endpoint:6443 is a name for this node alone"
	r.Plugin(t, "node", "n2", "--dry-run").Says(finding)
	r.Plugin(t, "status", "--deep").Says(finding)
}

func (r joinRig) testLateFirewall(t *testing.T) {
	run := r.Start(t, "node", "n2", "--yes", "--no-snapshot").SignalAfter("copy the shared keys", syscall.SIGSTOP)
	r.wall(t, "")
	run.Signal(syscall.SIGCONT).Wait().Exits(1).Says("from n3", "connection refused", "it is a worker as before")
	r.ExpectVoters(t, 1, "n1")
}

// loadHAProxy packs the workstation's haproxy and its libraries into an image, for every node.
func (r joinRig) loadHAProxy(t *testing.T, tag string) {
	program, err := exec.LookPath("haproxy")
	harness.Must(t, err)
	libraries, err := exec.CommandContext(t.Context(), "ldd", program).Output()
	harness.Must(t, err)
	image := lab.Image{
		Tag: tag, User: "99:99", Entrypoint: []string{program}, Programs: map[string]string{program: program},
	}
	for _, path := range regexp.MustCompile(`/\S+`).FindAllString(string(libraries), -1) {
		image.Programs[path] = path
	}
	archive := t.TempDir() + "/image.tar"
	harness.Must(t, image.WriteArchive(archive))
	for _, node := range r.Nodes() {
		harness.Must(t, r.Node(node).LoadImages(t.Context(), archive))
	}
}

func (r joinRig) testLastWorkers(t *testing.T) {
	const image, config = "localhost/haproxy:test", "/etc/haproxy/haproxy.cfg"
	r.loadHAProxy(t, image)
	r.Write(t, 1, config, fmt.Sprintf(`defaults
  timeout connect 5s
  timeout client 1m
  timeout server 1m
listen api
  bind :8443
  balance roundrobin
  server first %s:6443 check
`, r.Node(1).Address))
	r.Shell(t, 1, "chmod 644 "+config)
	r.Write(t, 1, "/etc/kubernetes/manifests/haproxy.yaml", `---
{apiVersion: v1, kind: Pod, metadata: {name: haproxy, namespace: kube-system}, spec: {hostNetwork: true,
  containers: [{name: haproxy, image: "`+image+
		`", args: [-W, -db, -f, /haproxy.cfg], volumeMounts: [{name: config, mountPath: /haproxy.cfg}]}],
  volumes: [{name: config, hostPath: {path: `+config+`, type: File}}]}}`)
	r.Shell(t, 1, "timeout 60 sh -c 'until curl -skf https://127.0.0.1:8443/livez; do sleep 0.2; done'")

	r.Shell(t, 1, "cp "+config+" /root/good.cfg; echo '  no-such-keyword' >>"+config)
	r.Plugin(t, "node", "n2", "n3", "--dry-run").Exits(1).Says("blocking [haproxy-backends:n1]", "no-such-keyword")
	r.Shell(t, 1, "cat /root/good.cfg >"+config)

	// The kubelet takes a relative path from its kubeconfig's directory.
	r.Shell(t, 3,
		"sed -i 's|certificate-authority-data: .*|certificate-authority: pki/ca.crt|' /etc/kubernetes/kubelet.conf")
	const keptEdits = staticpod.PatchesDir + "/" + staticpod.KeptKubeletEdits
	r.Write(t, 1, keptEdits, "maxPods: 150\n")
	r.Write(t, 2, keptEdits, "maxPods: 50\n")
	r.Apply(t,
		`{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: LoadBalancer, selector: {app: web}, ports: [{port: 80}]}}`)
	r.Plugin(t, "node", "n2", "n3", "--yes", "--no-snapshot").Exits(0).Says(
		fmt.Sprintf("n1: %s: + server n3 %s:6443 check", config, r.Node(3).Address),
		"no node would be left to schedule on", "service default/web would be left with no node")
	for _, node := range r.Nodes() {
		const servers = `for i in 1 2 3 4 5 6; do curl -sk -o /dev/null -w '%{certs}' https://127.0.0.1:8443/livez | grep -m 1 '^Serial'; done | sort -u | wc -l`
		if count := r.Shell(t, node, servers); count != "3" {
			t.Errorf("haproxy on n%d leads to %s API servers", node, count)
		}
	}
	r.Shell(t, 2, "grep -x 'maxPods: 50' "+keptEdits)
	r.Shell(t, 3, "test ! -e "+keptEdits+" && ! grep maxPods /var/lib/kubelet/config.yaml")
	marks := r.Kubectl(t, "get", "node", "n2", "n3",
		"-o", "jsonpath={.items[*].metadata.labels} {.items[*].spec.taints}")
	if strings.Contains(marks, "exclude-from") || strings.Contains(marks, "NoSchedule") {
		t.Errorf("the last workers were marked: %s", marks)
	}
	r.ExpectNoLeftovers(t, 1, 2, 3)
}

func (r joinRig) testDeadMember(t *testing.T) {
	harness.Must(t, r.Node(3).PowerOff(t.Context()))
	r.Kubectl(t, "delete", "node", "n3")
	r.Kubectl(t, "-n", "kube-system", "delete", "pod", "--force", "--field-selector", "spec.nodeName=n3")
	harness.Eventually(t, func() error {
		if output := r.Plugin(t, "status").Stdout; !strings.Contains(output, "etcd has 2 of 3 voters") {
			return fmt.Errorf("status says:\n%s", output)
		}
		return nil
	})
}
