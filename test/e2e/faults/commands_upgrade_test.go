//go:build e2e && linux

package faults

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/test/harness"
)

const oldVersion, newVersion = "1.33.4", "1.34.3"

func (s *site) upgradeArgs(choice ...string) []string {
	return append(
		[]string{"upgrade", "apply", "v" + newVersion, "--yes", "--mirror=" + s.mirror, "--ignore-checks=etcd-version"},
		choice...)
}

func (s *site) expectNewVersion(t *testing.T, node int, programs ...string) {
	t.Helper()
	harness.ExpectContains(t, s.Shell(t, node, "kubeadm version -o short"), newVersion)
	for _, program := range programs {
		harness.ExpectContains(t, s.Shell(t, node, "/proc/$(pgrep -x "+program+")/exe --version"), newVersion)
	}
}

// controlPlaneUpgrade takes one node, so that a cluster serves three cases.
func controlPlaneUpgrade(node int) *command {
	return &command{
		name: "upgrade control plane", node: node,
		leaves:  regexp.MustCompile("^(pull its images|cordon|uncordon|verify it$|back up and update|run `kubeadm)"),
		prepare: func(_ *testing.T, s *site) []string { return s.upgradeArgs("--nodes", nameOf(node)) },
		expect: func(t *testing.T, s *site) {
			s.expectNewVersion(t, node, "kubelet", "kube-apiserver")
			harness.ExpectContains(t, s.Shell(t, node, "/proc/$(pgrep -x etcd)/exe --version"), "Version: 3.6.")
		},
	}
}

// objectsUpgrade is what follows the last control-plane node's window.
func objectsUpgrade() *command {
	config := func(t *testing.T, s *site) string {
		return s.Kubectl(t, "-n", "kube-system", "get", "configmap", kubeadm.ConfigMapName,
			"-o", "jsonpath={.data.ClusterConfiguration}")
	}
	return &command{
		name: "upgrade objects", node: 1, repeats: true,
		leaves: regexp.MustCompile("^run `kubeadm upgrade node"),
		prepare: func(t *testing.T, s *site) []string {
			s.Kubectl(t, "-n", "kube-system", "patch", "configmap", kubeadm.ConfigMapName, "--type=merge", "-p",
				fmt.Sprintf(`{"data": {"ClusterConfiguration": %q}}`,
					strings.ReplaceAll(config(t, s), newVersion, oldVersion)+"\n"))
			return s.upgradeArgs("--nodes", "n1")
		},
		expect: func(t *testing.T, s *site) {
			harness.ExpectContains(t, config(t, s), "kubernetesVersion: v"+newVersion)
		},
	}
}

func workerUpgrade(node int) *command {
	return &command{
		name: "upgrade worker", node: node, repeats: true,
		prepare: func(t *testing.T, s *site) []string {
			s.rewindKubelet(t, node)
			s.Kubectl(t, "wait", "node", nameOf(node), "--timeout=2m",
				"--for=jsonpath={.status.nodeInfo.kubeletVersion}=v"+oldVersion)
			s.Kubectl(t, "wait", "node", nameOf(node), "--timeout=2m", "--for=condition=Ready")
			s.awaitBack(t, node)
			return s.upgradeArgs("--nodes", nameOf(node))
		},
		expect: func(t *testing.T, s *site) { s.expectNewVersion(t, node, "kubelet") },
	}
}
