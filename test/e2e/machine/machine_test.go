//go:build e2e && matrix && linux

// Package machine runs the commands on a node that is a whole machine, beside control-plane nodes that are containers.
package machine

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

const (
	machine           = 2
	containerdVersion = "2.3.7"
)

// rig keeps track of the cluster from one part to the next, since -run may leave some out.
type rig struct {
	*harness.Rig
	// releases begins with the one that the cluster runs.
	releases []string
	maxPods  int
}

func up(t *testing.T, selinux bool, releases ...string) *rig {
	r := &rig{releases: releases, maxPods: 70, Rig: harness.Up(t, lab.Options{
		Version: releases[0], Images: releases[1:], Workers: 1, Machine: machine, SELinux: selinux,
		// An emulator takes half a minute for each RSA key, and misses etcd's usual heartbeats.
		ClusterConfiguration: `{encryptionAlgorithm: ECDSA-P256, etcd: {local: {extraArgs: [
  {name: heartbeat-interval, value: "1000"}, {name: election-timeout, value: "10000"}]}}}`,
	})}
	r.DiagnoseOnFailure(t)
	return r
}

func TestMatrixMachine(t *testing.T) {
	programs, err := lab.Containerd(t.Context(), containerdVersion, os.Stderr)
	harness.Must(t, err)
	r := up(t, false, "1.33.4", "1.34.2", "1.34.3", "1.35.4")
	r.expectHardened(t)
	harness.Step(t, "worker", func(t *testing.T) {
		r.expectRuntime(t, "1.7.")
		r.migrate(t)
		r.configure(t)
		r.upgrade(t)
		r.reboot(t)
	})
	harness.Step(t, "power_cuts", r.powerCuts)
	harness.Step(t, "containerd_2", func(t *testing.T) {
		for _, name := range []string{"containerd", "containerd-shim-runc-v2"} {
			harness.Must(t, r.Node(machine).CopyIn(t.Context(), filepath.Join(programs, name), "/root/new/"+name))
		}
		r.reboot(t, "--run", harness.File(t, "#!/bin/sh\nmv /root/new/* /usr/bin/\n"))
		r.expectRuntime(t, containerdVersion)
		r.migrate(t)
		r.configure(t)
		r.upgrade(t)
	})
	harness.Step(t, "control_plane", r.controlPlane)
	r.expectHardened(t)
}

func TestMatrixSELinux(t *testing.T) {
	r := up(t, true, "1.33.4", "1.34.3")
	const labels = "getenforce; stat -c '%C %n' /usr/bin/kube* /var/lib/kubelet/config.yaml /etc/kubernetes/*.conf"
	before := r.Shell(t, machine, "restorecon -RF /etc/kubernetes /var/lib/kubelet/config.yaml; "+labels)
	harness.ExpectContains(t, before, "Enforcing")

	// Without this boolean no pod starts that mounts a node's directory read-only, as kube-proxy does.
	r.Shell(t, machine, `setsebool container_mounton_non_security on
		cd /etc/selinux/default/policy; cp policy.* /root/own.policy
		cp /root/confining.policy policy.*; load_policy; cp /root/own.policy policy.*`)
	r.Plugin(t, r.configCommand(t)...).Exits(1).Says("node-tools", "semanage permissive -a dockerd_t")
	r.Shell(t, machine, "load_policy")

	r.configure(t)
	r.upgrade(t)
	r.reboot(t)
	if after := r.Shell(t, machine, labels); after != before {
		t.Errorf("the labels were\n%s\nand are\n%s", before, after)
	}
}

// expectHardened sees that the machine is all that the test is about.
func (r *rig) expectHardened(t *testing.T) {
	t.Helper()
	harness.ExpectContains(t, r.Shell(t, machine, `stat -f -c %T /sys/fs/cgroup; ls -d /sys/fs/cgroup/kubepods.slice
		echo "apparmor $(cat /sys/module/apparmor/parameters/enabled)"; cat /proc/swaps
		findmnt -rno SOURCE,TARGET /var/lib/etcd; findmnt -no OPTIONS /var; iptables -S INPUT; command -v nft || echo no nft`),
		"cgroup2fs", "kubepods.slice", "apparmor Y", "/dev/vdc", "/dev/vdb /var/lib/etcd", "noexec", "-P INPUT DROP",
		"no nft")
}

func (r *rig) expectRuntime(t *testing.T, version string) {
	t.Helper()
	harness.ExpectContains(t, r.Kubectl(t, "get", "node", "n2", "-o",
		"jsonpath={.status.nodeInfo.containerRuntimeVersion}"), "containerd://"+version)
}

func (r *rig) expectTidy(t *testing.T) {
	t.Helper()
	r.ExpectNoLeftovers(t, 1, machine)
	r.Shell(t, machine, "test ! -e /opt/cpjoin-staged")
}

// migrate first gives the node the flag that an older kubeadm wrote.
func (r *rig) migrate(t *testing.T) {
	const flag = "--container-runtime-endpoint"
	r.Shell(t, machine, fmt.Sprintf(`grep -q -e %s %s ||
		sed -i 's|="|&%[1]s=unix:///var/run/containerd/containerd.sock |' %[2]s`,
		flag, kubeadm.KubeletFlags))
	r.Plugin(t, "migrate-config", "--yes").Exits(0)
	r.Shell(t, machine, "! pgrep -a -x kubelet | grep -e "+flag)
}

func (r *rig) configCommand(t *testing.T) []string {
	r.maxPods++
	return []string{"config", "apply", "--yes", r.KubeletSettings(t, fmt.Sprint("maxPods: ", r.maxPods))}
}

func (r *rig) configure(t *testing.T) {
	r.Plugin(t, r.configCommand(t)...).Exits(0)
	r.ExpectMaxPods(t, machine, r.maxPods)
}

func (r *rig) upgradeCommand(t *testing.T) []string {
	r.releases = r.releases[1:]
	return []string{
		"upgrade", "apply", "v" + r.releases[0], "--yes", "--mirror=" + r.Mirror(t, r.releases[0]),
		"--ignore-checks=etcd-version",
	}
}

func (r *rig) upgrade(t *testing.T) {
	r.Plugin(t, r.upgradeCommand(t)...).Exits(0)
	r.ExpectRunning(t, machine, r.releases[0], "kubelet")
	r.expectTidy(t)
}

func (r *rig) reboot(t *testing.T, args ...string) {
	const bootID = "cat /proc/sys/kernel/random/boot_id"
	before := r.Shell(t, machine, bootID)
	r.Plugin(t, append([]string{"reboot", "n2", "--yes"}, args...)...).Exits(0).Says("Rebooted: n2")
	if r.Shell(t, machine, bootID) == before {
		t.Error("the machine has not rebooted")
	}
}

func (r *rig) controlPlane(t *testing.T) {
	r.Plugin(t, "node", "n2", "--dry-run").Exits(1).Says("2379", "2380", "6443")
	r.Shell(t, machine, "iptables -I INPUT -p tcp -m multiport --dports 2379,2380,6443 -j ACCEPT")
	// With a third member, the machine's may restart.
	_, err := r.Boot(t.Context(), 3)
	harness.Must(t, err)
	harness.Must(t, r.Node(3).InstallVersion(t.Context(), r.releases[0], "kubeadm", "kubelet", "kubectl"))
	_, err = r.JoinWorker(t.Context(), 3)
	harness.Must(t, err)

	r.Plugin(t, "node", "n3", "n2", "--yes").Exits(0)
	r.ExpectVoters(t, 1, "n1", "n2", "n3")
	r.ExpectRunning(t, machine, r.releases[0], "kube-apiserver")
	r.ExpectRenewal(t, []int{machine}, "--nodes=n2")
	r.Plugin(t, "remove", "n2", "--yes").Exits(0)
	r.ExpectVoters(t, 1, "n1", "n3")
	if left := r.Shell(t, machine, "ls -A /var/lib/etcd"); left != "lost+found" {
		t.Errorf("etcd's disk holds %q", left)
	}
	r.expectTidy(t)
}
