//go:build e2e && matrix && linux

package node

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

func TestMatrixVersions(t *testing.T) {
	for _, version := range []string{"1.30.3", "1.31.4", "1.34.3", "1.37.2"} {
		t.Run(version, func(t *testing.T) {
			r := rig{harness.Up(t, lab.Options{Version: version, Workers: 2})}
			r.testOneToThree(t, true)
			r.testPlainKubeadmTakesOver(t, true, false)
		})
	}
}

func TestMatrixSeveralMembers(t *testing.T) {
	r := rig{harness.Up(t, lab.Options{Workers: 2})}
	r.testOneToThree(t, true)
	r.testPlainKubeadmTakesOver(t, true, true)
	t.Run("checks", r.testBrokenMemberChecks)
}

func TestMatrixIPv6(t *testing.T) {
	r := rig{harness.Up(t, lab.Options{Workers: 2, IPv6: true})}
	t.Run("forwarding off", func(t *testing.T) {
		r.until(t, 2, "sysctl -qw net.ipv6.conf.default.forwarding=0", "sysctl -qw net.ipv6.conf.default.forwarding=1")
		r.expectBlocked(t, map[string]string{"ip-forwarding:n2": "IPv6"}, "n2")
	})
	r.testOneToThree(t, true)
}

func TestMatrixExternalEtcd(t *testing.T) {
	r := rig{harness.Up(t, lab.Options{Workers: 2, ExternalEtcd: true})}
	t.Run("unreachable", func(t *testing.T) {
		r.until(t, 2,
			"nft 'add table inet wall; add chain inet wall out { type filter hook output priority 0; }; "+
				"add rule inet wall out tcp dport 2379 reject'",
			"nft delete table inet wall")
		r.expectBlocked(t, map[string]string{"etcd-external:n2": ":2379"}, "n2")
	})
	r.testOneToThree(t, false)
	r.testPlainKubeadmTakesOver(t, false, false)
}

func TestMatrixExternalCA(t *testing.T) {
	r := rig{harness.Up(t, lab.Options{Workers: 2, ExternalCA: true})}
	r.expectBlocked(t, map[string]string{
		"external-ca:n2":   "/etc/kubernetes/pki/apiserver.key",
		"external-ca:n2+":  "/etc/kubernetes/admin.conf",
		"external-ca:n2++": "etcd/peer.crt",
	}, "n2")
	for _, node := range []int{2, 3} {
		harness.Must(t, r.PlaceExternalCAFiles(t.Context(), node))
	}
	// These are not on the list, so they must be copied.
	r.Shell(t, 2, "cd /etc/kubernetes/pki; rm sa.* front-proxy-ca.crt etcd/ca.crt")
	r.testOneToThree(t, true)
	r.Shell(t, 2, "test ! -e /etc/kubernetes/pki/ca.key")
}

// TestMatrixGatesAndReboot has the gates that change a join, and a node that is switched off part way.
func TestMatrixGatesAndReboot(t *testing.T) {
	r := rig{
		harness.Up(t, lab.Options{
			Workers:              1,
			ClusterConfiguration: "featureGates: {ControlPlaneKubeletLocalMode: false, PublicKeysECDSA: true}",
		}),
	}
	r.Kubectl(t, "annotate", "node", "n2", "kubeadm.alpha.kubernetes.io/cri-socket-")
	r.Start(t, "node", "n2", "--yes").SignalAfter("start etcd as a learner", syscall.SIGKILL).Wait()
	harness.Must(t, r.Node(2).PowerOff(t.Context()))
	harness.Must(t, r.Node(2).PowerOn(t.Context()))
	r.Plugin(t, "node", "n2", "--yes").Exits(0).Says("Finish the interrupted promotion")
	r.ExpectVoters(t, 1, "n1", "n2")
	r.expectControlPlane(t, 2, 6443, true)
	r.expectKubeletTalksTo(t, 2, r.Endpoint())
	r.Shell(t, 2, "grep -q 'BEGIN EC PRIVATE KEY' /etc/kubernetes/pki/apiserver.key")
	expectContains(t, "n2's annotations", r.Kubectl(t, "get", "node", "n2", "-o", "jsonpath={.metadata.annotations}"),
		"containerd.sock")
	r.ExpectNoLeftovers(t, 1, 2)
}

// TestMatrixNewerKubeadm joins with a kubeadm whose certificates rely on a binding that the cluster lacks.
func TestMatrixNewerKubeadm(t *testing.T) {
	r := rig{harness.Up(t, lab.Options{Workers: 1, Version: "1.37.2"})}
	older, err := lab.Binaries(t.Context(), "1.34.3")
	harness.Must(t, err)
	program, err := os.ReadFile(filepath.Join(older, "kubeadm"))
	harness.Must(t, err)
	harness.Must(t, r.Node(1).WriteFile(t.Context(), "/root/kubeadm", program, 0o755))
	r.Shell(t, 1,
		"rm /etc/kubernetes/pki/apiserver-kubelet-client.*; /root/kubeadm init phase certs apiserver-kubelet-client "+
			"--kubernetes-version v1.34.3")
	r.Kubectl(t, "delete", "clusterrolebinding", "kubeadm:apiserver-kubelet-client")
	harness.Eventually(t, func() error {
		return r.Command(t.Context(), "kubectl", "get", "--raw", "/api/v1/nodes/n2/proxy/healthz").Run()
	})
	r.Plugin(t, "node", "n2", "--yes").Exits(0).Says("create ClusterRoleBinding kubeadm:apiserver-kubelet-client")
	r.expectControlPlane(t, 2, 6443, true)
}
