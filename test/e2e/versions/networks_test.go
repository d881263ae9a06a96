//go:build e2e && matrix && linux

package versions

import (
	"testing"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

const (
	next        = "1.34.3"
	noEtcdPatch = "--ignore-checks=etcd-version"
)

func TestMatrixDualStack(t *testing.T) {
	r := harness.Up(t, lab.Options{
		Workers: 2, DualStack: true, ClusterConfiguration: "encryptionAlgorithm: ECDSA-P256",
		// No pause image is among them then.
		KubeletConfiguration: "nodeStatusMaxImages: 2",
	})
	r.DiagnoseOnFailure(t)
	useRegistry(t, r, next)
	// The sandboxes' image gets another name than kubeadm's, which can then be neither found nor pulled.
	r.Shell(t, 3, `ctr -n k8s.io images tag `+r.PauseImage()+` example.test/sandbox:own
		sed -i 's|sandbox_image = .*|sandbox_image = "example.test/sandbox:own"|' /etc/containerd/config.toml
		systemctl restart containerd; ctr -n k8s.io images rm `+r.PauseImage())
	r.Kubectl(t, "-n", "kube-system", "delete", "pods", "-l", "k8s-app=kube-proxy", "--field-selector=spec.nodeName=n3")
	r.Kubectl(t, "-n", "kube-system", "rollout", "status", "daemonset/kube-proxy", "--timeout=3m")
	addresses := func() string {
		return r.Kubectl(t, "get", "nodes", "-o",
			`jsonpath={.items[*].status.addresses[?(@.type=="InternalIP")].address}`)
	}
	before := addresses()
	harness.ExpectContains(t, before, "10.78.0.13 fd00:78::13")

	expectNoFailure := r.Clients(t, map[string]lab.Client{"the endpoint": {}})
	r.Plugin(t, "node", "n2", "n3", "--yes").Exits(0)
	r.ExpectVoters(t, 1, "n1", "n2", "n3")
	// It goes to one server, by the family that the cluster does not advertise.
	r.Kubectl(t, "--server=https://[fd00:78::12]:6443", "--tls-server-name=kubernetes", "get", "--raw", "/readyz")
	r.Plugin(t, "upgrade", "apply", "v"+next, "--yes", "--mirror="+r.Mirror(t, next), noEtcdPatch).Exits(0)
	r.ExpectRenewal(t, []int{2}, "--nodes=n2")
	r.Plugin(t, "remove", "n1", "--yes").Exits(0)
	expectNoFailure()
	r.ExpectVoters(t, 2, "n2", "n3")
	r.ExpectRunning(t, 3, next, "kubelet", "kube-apiserver")
	if after := addresses(); after != before {
		t.Errorf("the nodes' addresses were %s, and are %s", before, after)
	}
	r.ExpectNoLeftovers(t, 1, 2, 3)
}

func TestMatrixUpgradeIPv6ExternalCA(t *testing.T) {
	r := harness.Up(t, lab.Options{Workers: 1, IPv6: true, ExternalCA: true, CoreDNS: true, Images: []string{next}})
	r.DiagnoseOnFailure(t)
	const certificates = "cd /etc/kubernetes; sha256sum pki/*.crt pki/etcd/*.crt admin.conf; test ! -e pki/ca.key"
	before := r.Shell(t, 1, certificates)
	r.Plugin(t, "upgrade", "apply", "v"+next, "--yes", "--mirror="+r.Mirror(t, next), noEtcdPatch).Exits(0)
	r.ExpectRunning(t, 1, next, "kubelet", "kube-apiserver")
	r.ExpectRunning(t, 2, next, "kubelet")
	if after := r.Shell(t, 1, certificates); after != before {
		t.Errorf("the external CA's certificates were\n%s\nand are\n%s", before, after)
	}
	r.ExpectNoLeftovers(t, 1, 2)
}
