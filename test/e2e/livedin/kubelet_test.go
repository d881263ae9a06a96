//go:build e2e && matrix && linux

package livedin

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/rehearse"
	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

const kubeletOnWorkstation = "CPJOIN_TEST_ON_WORKSTATION"

// kubeletTools change the worker under its running kubelet.
const kubeletTools = `cd /var/lib/kubelet
unit=/etc/systemd/system/kubelet.service.d/90-test.conf
setting() { sed -i "/^${1%%:*}:/d" config.yaml; echo "$1" >>config.yaml; }
flags() { echo "KUBELET_EXTRA_ARGS=$*" >/etc/default/kubelet; }
edit() { mkdir -p "${unit%/*}"; printf '%s\n' '[Service]' "$@" >$unit; }
unit() { edit "$@"; systemctl daemon-reload; }
wrap() { printf '#!/bin/sh\nset -e\n%s\n' "$1" >/root/wrapper; chmod +x /root/wrapper; unit ExecStart= ExecStart=/root/wrapper; }
kubelet='exec /usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS'
swap() {
	setting 'failSwapOn: true'
	printf 'Filename\tType\tSize\tUsed\tPriority\n/swap.img file 2097148 0 -2\n' >/root/swaps; mount --bind /root/swaps /proc/swaps
}
`

const kubeletPutBack = `umount /proc/swaps 2>/dev/null || true
rm -f /etc/default/kubelet /root/wrapper /root/swaps /root/touched
[ ! -e /root/kubelet ] || mv /root/kubelet /usr/bin/kubelet
tar -C / -xf /root/kubelet.tar; hostname n2
if [ -e $unit ] || [ -e /root/reload ]; then rm -f $unit /root/reload /run/systemd/system/kubelet.service; systemctl daemon-reload; fi`

// kubeletStates maps a name to a change, and to what the blocking finding says. Nothing may block where that is empty.
var kubeletStates = []struct{ name, change, blocks string }{
	{"stock", "true", ""},
	{"swap", "swap", "running with swap on is not supported"},
	{"swap that the unit turns off", "swap; unit 'ExecStartPre=/sbin/swapoff -a'", ""},
	{"JSON logs", "swap; flags --logging-format=json", "swap on"},
	{"lock file", "flags --lock-file=/run/kubelet.lock --exit-on-lock-contention --logging-format=json", ""},
	{"unknown flag", "flags --network-plugin=cni", "unknown flag: --network-plugin"},
	{"invalid setting", "setting 'imageGCLowThresholdPercent: 101'", "imageGCLowThresholdPercent"},
	{"no configuration", "rm config.yaml", "config.yaml: no such file"},
	{"no runtime", "flags --container-runtime-endpoint=unix:///run/gone.sock", "gone.sock"},
	{"no client CA", "flags --client-ca-file=/etc/gone.crt", "gone.crt"},
	{
		"no credential provider",
		"flags --image-credential-provider-config=/etc/gone.yaml --image-credential-provider-bin-dir=/opt/gone", "gone",
	},
	{"broken serving key", "echo broken >pki/kubelet.key", "PEM"},
	{"no resolvConf", "setting 'resolvConf: /run/gone.conf'", "/run/gone.conf, is missing"},
	{"CPU policy", "setting 'cpuManagerPolicy: static'; setting 'reservedSystemCPUs: \"0\"'", "cpu_manager_state"},
	{
		"CPU policy whose checkpoint the unit deletes",
		"setting 'cpuManagerPolicy: static'; setting 'reservedSystemCPUs: \"0\"'; " +
			"unit 'ExecStartPre=/bin/rm -f /var/lib/kubelet/cpu_manager_state'", "",
	},
	{"reservation", "setting 'kubeReserved: {memory: 9000Gi}'", "reserves 9000Gi of memory"},
	{"hostname", "hostname renamed", `another Node: the machine's hostname is now "renamed"`},
	{"node address", "flags --node-ip=10.78.0.99", "10.78.0.99: the machine does not have"},
	{"static pod path", "setting 'staticPodPath: /etc/elsewhere'", "staticPodPath"},
	{"cgroup driver", "sed -i 's/cgroupfs$/OTHER/; s/: systemd$/: cgroupfs/; s/OTHER/systemd/' config.yaml", "cgroup"},
	{"no program", "mv /usr/bin/kubelet /root", "cannot be executed"},
	{"dangling certificate", "ln -sf gone.pem pki/kubelet-client-current.pem", "a link to nothing"},
	{
		"other CA",
		`sed -i "s/authority-data: .*/authority-data: $(base64 -w0 pki/kubelet.crt)/" /etc/kubernetes/kubelet.conf`,
		"unknown authority",
	},
	{"proxy", "unit Environment=HTTPS_PROXY=http://user:hunter2@10.78.0.12:3128", "through the proxy 10.78.0.12:3128"},
	{"exempt from proxy", "unit 'Environment=HTTPS_PROXY=http://10.78.0.12:3128 NO_PROXY=10.78.0.0/24'", ""},
	{"masked", "touch /root/reload; mkdir -p /etc/systemd/system; systemctl mask --runtime kubelet", "masked"},
	{"required unit", "unit '[Unit]' Requires=docker.service", "Requires=docker.service"},
	{
		"required unit that has never run",
		"printf '[Service]\\nType=oneshot\\nExecStart=/bin/false\\n' >/etc/systemd/system/never.service; " +
			"unit '[Unit]' Requires=never.service After=never.service", "Requires=never.service",
	},
	{
		"required unit that has run",
		"printf '[Service]\\nType=oneshot\\nExecStart=/bin/true\\n' >/etc/systemd/system/once.service; " +
			"unit '[Unit]' Requires=once.service After=once.service; systemctl start once", "",
	},
	{
		"log in a directory that is gone", "unit StandardOutput=append:/var/log/gone/kubelet.log",
		"StandardOutput=append:/var/log/gone",
	},
	{
		"log and group that are there",
		"unit StandardOutput=truncate:/root/touched SupplementaryGroups=root User=root", "",
	},
	{"group that is gone", "unit SupplementaryGroups=gone", "SupplementaryGroups=gone"},
	{"fewer pods", "setting 'maxPods: 1'", "OutOfpods"},
	{"condition", "unit '[Unit]' ConditionPathExists=/etc/gone", "ConditionPathExists=/etc/gone"},
	{"condition that is met", "unit '[Unit]' ConditionPathExists=/etc ConditionPathIsReadWrite=/var", ""},
	{"hook that needs the network", "unit 'ExecStartPre=/bin/bash -c \"exec 2>&- 3<>/dev/tcp/10.78.0.1/6443\"'", ""},
	{
		"script in the kubelet's place",
		`mv /usr/bin/kubelet /root; printf '#!/bin/sh\nexec /root/kubelet --gone\n' >/usr/bin/kubelet; ` +
			"chmod +x /usr/bin/kubelet", "unknown flag: --gone",
	},
	{
		"reserved cgroup",
		"flags --enforce-node-allocatable=pods,system-reserved --system-reserved-cgroup=/gone", "cgroup /gone",
	},
	{"serving certificate", "setting 'serverTLSBootstrap: true'", "kubelet-server-current.pem is missing"},
	{"required file", "unit EnvironmentFile=/etc/gone", "EnvironmentFile /etc/gone is missing"},
	{"missing hook", "unit ExecStartPre=/usr/local/bin/gone", "ExecStartPre=/usr/local/bin/gone"},
	{"failing hook", "unit 'ExecStartPre=/usr/bin/test -e /etc/gone'", "ends with status 1"},
	{
		"hooks that act",
		"unit 'ExecStartPre=/bin/touch /root/touched' 'ExecStartPre=/bin/systemctl stop kubelet' " +
			"ExecStartPre=-/bin/false", "",
	},
	{"not yet reloaded", "edit Environment=KUBELET_EXTRA_ARGS=--gone", "unknown flag: --gone"},
	{"mended only on disk", "unit Environment=KUBELET_EXTRA_ARGS=--gone; sleep 0.1; edit", "older unit"},
	{"wrapper", `wrap "$kubelet"`, ""},
	{"wrapper with a bad flag", `wrap "$kubelet --gone"`, "unknown flag: --gone"},
	{"wrapper that acts", `wrap "touch /root/touched; $kubelet"`, ""},
}

func TestMatrixLivedInKubelet(t *testing.T) {
	// client-go's exec ignores the lab's dialer, so the test runs itself again inside the lab's network.
	if os.Getenv(kubeletOnWorkstation) == "" {
		cmd := harness.Up(t, lab.Options{Workers: 1}).Command(t.Context(), os.Args[0],
			"-test.run=^TestMatrixLivedInKubelet$", "-test.v")
		cmd.Env = append(cmd.Env, kubeletOnWorkstation+"=true")
		output, err := cmd.CombinedOutput()
		t.Logf("%s", output)
		harness.Must(t, err)
		return
	}
	cluster, err := lab.Attach()
	harness.Must(t, err)
	r := &harness.Rig{Cluster: cluster}
	hosts := host.NewPool(r.Client(), r.RESTConfig(), host.Options{
		Namespace: "kube-system", Lifetime: time.Hour, ReadOnly: true,
	})
	t.Cleanup(func() { harness.Must(t, hosts.Close(context.Background())) })
	worker := rehearse.Kubelet{Client: r.Client()}
	worker.Node, err = r.Client().CoreV1().Nodes().Get(t.Context(), "n2", metav1.GetOptions{})
	harness.Must(t, err)
	worker.Host, err = hosts.Open(t.Context(), worker.Node, r.PauseImage())
	harness.Must(t, err)

	const state = `pgrep -x kubelet; grep -c cpjoin /proc/mounts || true; ls -A /root /dev/shm
		find /etc/kubernetes /var/lib/kubelet -path '*/pods' -prune -o -printf '%p %i %T@\n' | grep -v '^/var/lib/kubelet ' | sort`
	expect := func(t *testing.T, kubelet rehearse.Kubelet, blocks string) {
		t.Helper()
		before, began := r.Shell(t, 2, state), time.Now()
		findings, err := kubelet.Check(t.Context())
		harness.Must(t, err)
		t.Logf("%s: %+v", time.Since(began), findings)
		named := slices.ContainsFunc(findings, func(f check.Finding) bool {
			return f.Severity == check.Blocking && strings.Contains(f.Problem, blocks)
		})
		if named != (blocks != "") {
			t.Errorf("want a blocking finding only if this is not empty: %q", blocks)
		}
		if slices.ContainsFunc(findings, func(f check.Finding) bool { return strings.Contains(f.Problem, "hunter2") }) {
			t.Error("a finding shows a password")
		}
		if after := r.Shell(t, 2, state); after != before {
			t.Errorf("the node was\n%s\nand is\n%s", before, after)
		}
	}
	r.Shell(t, 2,
		"cd /; tar -cf /root/kubelet.tar etc/kubernetes/kubelet.conf var/lib/kubelet/config.yaml var/lib/kubelet/pki")
	t.Cleanup(func() { r.Shell(t, 2, "rm -f /root/kubelet.tar /root/staged") })
	for _, s := range kubeletStates {
		t.Run(s.name, func(t *testing.T) {
			defer r.Shell(t, 2, kubeletTools+kubeletPutBack)
			r.Shell(t, 2, kubeletTools+s.change)
			expect(t, worker, s.blocks)
		})
	}
	t.Run("files to be written", func(t *testing.T) {
		planned := worker
		planned.Files = map[string][]byte{
			kubeadm.KubeletFlags:  []byte("KUBELET_KUBEADM_ARGS=--config-dir=/etc/kubelet.d\n"),
			kubeadm.KubeletConfig: []byte(r.Shell(t, 2, "cat "+kubeadm.KubeletConfig)),
			"/etc/kubelet.d/a.conf": []byte(
				"apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nmaxPods: -1\n"),
		}
		expect(t, planned, "maxPods")
	})
	t.Run("a server that comes later", func(t *testing.T) {
		planned := worker
		planned.Files = map[string][]byte{
			kubeadm.KubeletKubeconfig: []byte(r.Shell(t, 2,
				"sed 's|server: .*|server: https://10.78.0.12:6443|' "+kubeadm.KubeletKubeconfig)),
		}
		expect(t, planned, "connection refused")
		planned.ServerComesLater = true
		expect(t, planned, "")
	})
	t.Run("the next release", func(t *testing.T) {
		binaries, err := lab.Binaries(t.Context(), "1.34.3")
		harness.Must(t, err)
		program, err := os.ReadFile(binaries + "/kubelet")
		harness.Must(t, err)
		staged := worker
		staged.Binary = "/root/staged"
		harness.Must(t, r.Node(2).WriteFile(t.Context(), staged.Binary, program, 0o700))
		expect(t, staged, "")
	})
}
