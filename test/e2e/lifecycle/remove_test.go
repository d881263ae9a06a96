//go:build e2e && linux

package lifecycle

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cpjoin/cpjoin/test/harness"
)

func (r rig) testRemove(t *testing.T) {
	_ = t.Run("refusals", r.testRemoveRefusals) && t.Run("down to one and back", r.testDownToOneAndBack) &&
		t.Run("a dead node is replaced", r.testReplaceDeadNode)
}

func (r rig) testRemoveRefusals(t *testing.T) {
	address := r.Node(3).Address.String()
	r.expectRefused(t, []string{"n9"}, "node-unknown: no such Node")
	r.Plugin(t, "remove", "n4", "--yes").Exits(0).Says("not a control-plane node; nothing changed")

	r.Apply(t, fmt.Sprintf(
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: proxy, namespace: kube-system}, data: {kubeconfig.conf: "server: https://%[1]s:6443"}}
---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: cilium}, spec: {selector: {matchLabels: {app: cilium}}, template: {metadata: {labels: {app: cilium}},
  spec: {nodeSelector: {runs: nowhere}, containers: [{name: agent, image: none, env: [{name: KUBERNETES_SERVICE_HOST, value: %[1]q}]}]}}}}`, address))
	// n4's kube-proxy is now older than its ConfigMap, and n4 is about to be connected to n3.
	r.Kubectl(t, "-n", "kube-system", "annotate", "configmap", "kube-proxy", "edited=yes")
	defer r.Kubectl(t, "-n", "kube-system", "annotate", "configmap", "kube-proxy", "edited-")
	pointKubelet := func(server string) {
		r.Shell(t, 4,
			"sed -i 's|server: .*|server: https://"+server+"|' /etc/kubernetes/kubelet.conf; systemctl restart kubelet")
		harness.Eventually(t, func() error {
			metrics, err := r.Command(t.Context(), "kubectl", "get", "--raw", "/api/v1/nodes/n4/proxy/metrics").Output()
			if err == nil && !strings.Contains(string(metrics), `rest_client_requests_total{code="200",host="`+server) {
				return fmt.Errorf("n4's kubelet has not called %s", server)
			}
			return err
		})
	}
	pointKubelet(address + ":6443")
	defer pointKubelet(r.Endpoint())
	setEndpoint := func(from, to string) {
		config := r.Kubectl(t, "-n", "kube-system", "get", "configmap", "kubeadm-config",
			"-o", "jsonpath={.data.ClusterConfiguration}")
		r.Kubectl(t, "-n", "kube-system", "patch", "configmap", "kubeadm-config", "--patch",
			fmt.Sprintf(`{"data": {"ClusterConfiguration": %q}}`, strings.Replace(config, from, to, 1)+"\n"))
	}
	setEndpoint(r.Endpoint(), address+":6443")
	defer setEndpoint(address+":6443", r.Endpoint())
	r.expectRefused(t, []string{"n3", "--delete-node", "--server", "https://" + address + ":6443"},
		"node-alive: it is Ready", "node-is-endpoint: its own address", "address-in-use: your own kubeconfig",
		"address-in-use: the kubelet on n4",
		"address-in-use: ConfigMap kube-system/proxy", "address-in-use: DaemonSet default/cilium",
		"address-in-use: n4 may still use")
	r.ExpectVoters(t, 1, "n1", "n2", "n3")
}

func (r rig) testDownToOneAndBack(t *testing.T) {
	expectWorkloadsUntouched := r.Workload(t, 1, 2, 3)
	left := []int{1, 2, 3}
	takeLeader := func() int {
		leader := r.EtcdLeader(t, left...)
		left = slices.DeleteFunc(left, func(node int) bool { return node == leader })
		return leader
	}

	// An interrupt before the member goes puts everything back.
	const files = "cat /etc/kubernetes/kubelet.conf /etc/kubernetes/manifests/* | sha256sum"
	before := r.Shell(t, 3, files)
	r.Start(t, "remove", "n3", "--yes").SignalAfter("point the kubelet", syscall.SIGINT).Wait().Exits(1).Says(
		"the changes are rolled back")
	if r.Shell(t, 3, files) != before {
		t.Error("the undo did not put n3's files back")
	}
	r.Shell(t, 3, "curl -skf https://127.0.0.1:6443/readyz")
	r.ExpectVoters(t, 1, "n1", "n2", "n3")

	// Once the node has put itself back, as when a laptop sleeps, nothing more is deleted.
	const manifests = "cat /etc/kubernetes/manifests/* | sha256sum"
	before = r.Shell(t, 3, manifests)
	run := r.Start(t, "remove", "n3", "--yes").SignalAfter("back up its manifests", syscall.SIGSTOP)
	r.Shell(t, 3, "guard=/var/lib/cpjoin/guards/remove; touch $guard/abort; while [ -e $guard ]; do sleep 0.1; done")
	run.Signal(syscall.SIGCONT).Wait().Exits(1).Says("the node rolled back", "the changes are rolled back")
	if r.Shell(t, 3, manifests) != before {
		t.Error("n3's manifests were changed after its guard had fired")
	}

	first := takeLeader()
	backend := r.Node(first).Address.String() + ":6443"
	stopProbe := r.Probe(t.Context())
	r.Plugin(t, "remove", r.Node(first).Name, "--yes").Exits(0).Says("it leads etcd", "demoted",
		"drop from its backends: "+backend, "etcd snapshot:", "etcd will have 2 members")
	t.Logf("meanwhile: %+v", stopProbe())
	r.ExpectVoters(t, left[0], r.names(left...)...)
	r.expectDemoted(t, first, r.Endpoint())

	// Killed past the commit point, the same command finishes.
	second := takeLeader()
	command := []string{"remove", r.Node(second).Name, "--yes"}
	r.Start(t, command...).SignalAfter("remove etcd member", syscall.SIGKILL).Wait()
	r.Plugin(t, command...).Exits(0).Says("Finish the interrupted removal", "demoted")
	r.ExpectVoters(t, left[0], r.names(left...)...)
	r.expectDemoted(t, second, r.Endpoint())
	r.expectRefused(t, r.names(left...), "last-control-plane: no other")
	r.killPromotion(t, "point the kubelet", first)
	r.giveUpPromotion(t, left[0], first)

	r.Plugin(t, append([]string{"node", "--yes"}, r.names(first, second)...)...).Exits(0)
	r.ExpectVoters(t, first, "n1", "n2", "n3")
	expectWorkloadsUntouched(t)
	r.ExpectNoLeftovers(t, 1, 2, 3)
}

func (r rig) killPromotion(t *testing.T, afterStep string, nodes ...int) {
	r.Start(t, append([]string{"node", "--yes"}, r.names(nodes...)...)...).SignalAfter(afterStep,
		syscall.SIGKILL).Wait()
}

func (r rig) giveUpPromotion(t *testing.T, onlyMember int, nodes ...int) {
	for _, node := range nodes {
		r.Plugin(t, "remove", r.Node(node).Name, "--yes").Exits(0).Says("demoted",
			"drop from its backends: "+r.Node(node).Address.String()+":6443")
	}
	r.ExpectVoters(t, onlyMember, r.names(onlyMember)...)
	for _, node := range nodes {
		r.expectDemoted(t, node, r.Endpoint())
	}
	r.ExpectNoLeftovers(t, nodes...)
}

func (r rig) testReplaceDeadNode(t *testing.T) {
	harness.Must(t, r.Node(2).PowerOff(t.Context()))
	n5, err := r.Boot(t.Context(), 5)
	harness.Must(t, err)
	r.awaitNotReady(t, 2)
	r.expectRefused(t, []string{"n3"}, "etcd-quorum: only 1 of the 2")
	r.Plugin(t, "node", "n5", "--new", "--yes").Exits(1).Says("kubectl cpjoin remove n2 --delete-node")

	r.Plugin(t, "remove", "n2", "--delete-node", "--yes").Exits(0).Says("node/n2 deleted",
		"Its disk still holds the cluster's CA keys")
	r.ExpectVoters(t, 1, "n1", "n3")
	r.expectNoTraceInAPI(t, 2)
	if nodes := r.Kubectl(t, "get", "nodes", "-o", "name"); strings.Contains(nodes, "n2") {
		t.Errorf("the Node is still there:\n%s", nodes)
	}

	// A token outlives neither an interrupt nor the run after a kill.
	command := []string{"node", "n5", "--new", "--yes", "-o", "json"}
	r.Start(t, command...).SignalAfter("make a bootstrap token", syscall.SIGINT).Wait().Exits(1).Says(
		"--discovery-token-ca-cert-hash sha256:", "--node-name n5")
	r.ExpectNoLeftovers(t)
	r.Start(t, command...).SignalAfter("make a bootstrap token", syscall.SIGKILL).Wait()
	run := r.Start(t, append(command, "--advertise-address", n5.Address.String(),
		"--cri-socket", "unix:///run/containerd/containerd.sock")...)
	harness.ExpectContains(t, r.joinAsTold(t, 5, run), "sha256:", "/run/containerd/containerd.sock")
	run.Wait().Exits(0).Says(`"status": "promoted"`)
	harness.ExpectContains(t, r.Shell(t, 5, "cat /var/lib/kubelet/kubeadm-flags.env"), "--node-ip="+n5.Address.String())
	r.ExpectVoters(t, 5, "n1", "n3", "n5")
	r.ExpectNoLeftovers(t, 1, 3, 5)
}
