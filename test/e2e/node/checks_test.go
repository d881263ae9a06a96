//go:build e2e && linux

package node

import (
	"fmt"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/test/harness"
)

func (r rig) testChecks(t *testing.T) {
	before := r.workerState(t, 2)
	for name, test := range map[string]func(*testing.T){
		"permissions":         r.checkPermissions,
		"helper pod":          r.checkHelperPod,
		"serving certificate": r.checkServingCertificate,
		"nodes":               r.checkNodes, "cluster": r.checkCluster, "machine": r.checkMachine,
		"address": r.checkAddress,
		"etcd":    r.checkEtcd, "carry over": r.checkCarryOver, "encryption": r.checkEncryption,
		"consent": r.checkConsent,
	} {
		t.Run(name, test)
	}
	r.ExpectVoters(t, 1, "n1")
	r.expectWorker(t, 2, before)
}

func (r rig) checkPermissions(t *testing.T) {
	rig{r.AsAdmin()}.expectBlocked(t, map[string]string{
		"permissions":   "create pods/exec in namespace kube-system",
		"permissions+":  "get, list nodes",
		"permissions++": "patch nodes",
	}, "n2", "--as", "visitor")
}

func (r rig) checkHelperPod(t *testing.T) {
	r.Apply(t,
		`{apiVersion: v1, kind: Namespace, metadata: {name: strict, labels: {pod-security.kubernetes.io/enforce: baseline}}}`)
	harness.Eventually(t, func() error {
		_, err := r.Client().CoreV1().ServiceAccounts("strict").Get(t.Context(), "default", metav1.GetOptions{})
		return err
	})
	r.expectBlocked(t, map[string]string{"permissions": "create pods/exec in namespace strict"}, "n2",
		"--namespace", "strict")
	r.AllowHelpersIn(t, "strict")
	r.expectBlocked(t, map[string]string{"helper-refused:n2": "violates PodSecurity"}, "n2", "--namespace", "strict")
	r.expectBlocked(t, map[string]string{"helper-image:n2": "localhost:1/tools:1"}, "n2",
		"--image", "localhost:1/tools:1")
	r.expectBlocked(t, map[string]string{"helper-start:n2": "nsenter"}, "n2",
		"--image", "registry.k8s.io/kube-scheduler:v"+r.Version())
}

func (r rig) checkServingCertificate(t *testing.T) {
	const awaitKubelet = "; systemctl restart kubelet; until curl -sf 127.0.0.1:10248/healthz; do sleep 0.2; done"
	r.until(t, 4, "echo 'serverTLSBootstrap: true' >>/var/lib/kubelet/config.yaml"+awaitKubelet,
		"sed -i /serverTLSBootstrap/d /var/lib/kubelet/config.yaml"+awaitKubelet)
	r.expectBlocked(t, map[string]string{"helper-exec:n4": "no serving certificate"}, "n4")
}

func (r rig) checkNodes(t *testing.T) {
	r.Apply(t, `{apiVersion: v1, kind: List, items: [
		{apiVersion: v1, kind: Node, metadata: {name: asleep, annotations: {cluster.x-k8s.io/machine: asleep}}},
		{apiVersion: v1, kind: Node, metadata: {name: windows, labels: {kubernetes.io/os: windows}}}]}`)
	r.expectBlocked(t, map[string]string{
		"node-unknown:nobody": "no such node", "node-not-ready:asleep": "not Ready", "node-os:windows": "Windows",
		"cluster-api": "Cluster API",
	}, "nobody", "asleep", "windows")
}

// editConfig replaces text in kubeadm-config until the test ends.
func (r rig) editConfig(t *testing.T, oldNew ...string) {
	configMaps := r.Client().CoreV1().ConfigMaps("kube-system")
	set := func(edit func(string) string) (previous string) {
		configMap, err := configMaps.Get(briefly(t), "kubeadm-config", metav1.GetOptions{})
		harness.Must(t, err)
		previous = configMap.Data["ClusterConfiguration"]
		configMap.Data["ClusterConfiguration"] = edit(previous)
		_, err = configMaps.Update(briefly(t), configMap, metav1.UpdateOptions{})
		harness.Must(t, err)
		return previous
	}
	original := set(strings.NewReplacer(oldNew...).Replace)
	t.Cleanup(func() { set(func(string) string { return original }) })
}

func (r rig) checkCluster(t *testing.T) {
	endpoint, version := "controlPlaneEndpoint: "+r.Endpoint(), "kubernetesVersion: v"+r.Version()
	for name, test := range map[string]struct {
		edit []string
		want map[string]string
	}{
		"not kubeadm": {
			[]string{"kubeadm.k8s.io", "example.com"}, map[string]string{"not-kubeadm": "not a kubeadm cluster"},
		},
		"too new": {
			[]string{version, "kubernetesVersion: v1.99.0"}, map[string]string{"unsupported-version": "not 1.99"},
		},
		"no endpoint": {
			[]string{endpoint, "featureGates: {RootlessControlPlane: true}", version, "kubernetesVersion: v1.33.0"},
			map[string]string{
				"endpoint-missing":       "no controlPlaneEndpoint",
				"mixed-versions:n1":      "v1.33.0",
				"rootless-control-plane": "Rootless",
			},
		},
		"wrong endpoint": {
			[]string{endpoint, "controlPlaneEndpoint: api.example.com:6443", "scheduler: {}",
				fmt.Sprintf("scheduler: {extraArgs: [{name: bind-address, value: %s}]}", r.Node(1).Address)},
			map[string]string{
				"endpoint-mismatch":    "cluster-info",
				"endpoint-mismatch:n1": "serving certificate",
				"extra-args-address":   "--bind-address",
				"certificate-names:n2": "also covers " + r.Workstation().String() + ", and",
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r.editConfig(t, test.edit...)
			r.expectBlocked(t, test.want, "n2")
		})
	}
}

// checkMachine shows too that all findings come at once. The nodes share a kernel, so the clock, the
// CPUs and the memory are changed as the node's programs see them.
func (r rig) checkMachine(t *testing.T) {
	r.until(t, 2, `
		stand_in() { printf '#!/bin/sh\n%s\n' "$2" >/usr/local/bin/$1; chmod +x /usr/local/bin/$1; }
		stand_in kubeadm '[ "$1" = version ] && echo v1.32.3 || exec /usr/bin/kubeadm "$@"'
		stand_in kubelet 'echo Kubernetes v1.34.3'
		stand_in nproc 'echo 1'
		stand_in date 'exec /bin/date -d "+10 minutes" "$@"'
		echo 'MemTotal: 1000000 kB' >/root/meminfo; mount --bind /root/meminfo /proc/meminfo
		systemd-run -q --unit squatter socat TCP-LISTEN:10259,fork EXEC:true
		mkdir -p /var/lib/etcd/member
		sysctl -qw net.ipv4.ip_forward=0
		nft 'add table inet wall; add chain inet wall in { type filter hook input priority 0; }; add chain inet wall out { type filter hook output priority 0; }
			add rule inet wall in tcp dport 2380 reject; add rule inet wall out tcp dport 2380 drop'
		touch /etc/kubernetes/manifests/kube-scheduler.yaml /etc/kubernetes/pki/sa.key`, `
		rm -r /usr/local/bin/* /var/lib/etcd /etc/kubernetes/manifests/kube-scheduler.yaml /etc/kubernetes/pki/sa.key
		umount /proc/meminfo; systemctl stop squatter; sysctl -qw net.ipv4.ip_forward=1; nft delete table inet wall`)
	patches := harness.Dir(t, map[string]string{
		"etcd.yaml": "spec: {containers: [{name: etcd, image: 'localhost:1/etcd:0'}]}",
	})
	r.expectBlocked(t, map[string]string{
		"kubeadm-version:n2": "v1.32.3", "kubelet-version:n2": "v1.34.3", "cpus:n2": "1 CPU", "memory:n2": "976 MiB",
		"clock-skew:n2": "ahead of that of n1", "ports:n2": "10259", "etcd-data-dir:n2": "member",
		"ip-forwarding:n2":   "IPv4",
		"etcd-peer-port:n2":  "n1 cannot reach",
		"etcd-peer-port:n2+": "n2 cannot reach",
		"images:n2":          "localhost:1/etcd:0",
		"leftover-files:n2":  "kube-scheduler.yaml", "shared-files:n2": "sa.key",
	}, "n2", "--patches", patches)
}

func (r rig) checkAddress(t *testing.T) {
	r.until(t, 2, fmt.Sprintf(`
		ip link add outside type veth peer name uplink; ip address add 192.0.2.2/24 dev outside; ip link set outside up; ip link set uplink up
		ip route replace default via 192.0.2.1; ip route add 10.96.0.0/12 via %s`, r.Workstation()),
		fmt.Sprintf("ip link delete outside; ip route replace default via %s; ip route delete 10.96.0.0/12",
			r.Workstation()))
	r.Plugin(t, "node", "n2", "--dry-run").Exits(0).Says("advertise address: " + r.address(2, 6443) + " on eth0")
	r.expectBlocked(t, map[string]string{"advertise-address:n2": "duplicate: it belongs to n1"}, "n2",
		"--advertise-address", r.Node(1).Address.String())
}

func (r rig) checkEtcd(t *testing.T) {
	client := r.Etcd(t, 1)
	learner, err := client.MemberAddAsLearner(briefly(t), []string{"https://" + r.address(9, 2380)})
	harness.Must(t, err)
	meantForN1 := harness.Dir(t, map[string]string{
		"etcd+json.yaml": addFlag("--initial-advertise-peer-urls=https://" + r.address(1, 2380)),
	})
	r.expectBlocked(t, map[string]string{"etcd-learner": r.address(9, 2380), "etcd-identity:n2": "member n1 has that"},
		"n2", "--patches", meantForN1)
	_, err = client.MemberRemove(briefly(t), learner.Member.ID)
	harness.Must(t, err)

	alarm := &etcdserverpb.AlarmRequest{
		Action:   etcdserverpb.AlarmRequest_ACTIVATE,
		MemberID: learner.Header.MemberId,
		Alarm:    etcdserverpb.AlarmType_NOSPACE,
	}
	_, err = etcdserverpb.NewMaintenanceClient(client.ActiveConnection()).Alarm(briefly(t), alarm)
	harness.Must(t, err)
	defer func() {
		_, err := client.AlarmDisarm(briefly(t), &clientv3.AlarmMember{})
		harness.Must(t, err)
	}()
	r.expectBlocked(t, map[string]string{"etcd-alarm": "NOSPACE"}, "n2")
}

func (r rig) checkCarryOver(t *testing.T) {
	r.until(t, 1,
		"systemd-run -q --unit kms socat UNIX-LISTEN:/etc/encryption/kms.sock,fork EXEC:true; "+
			"until [ -S /etc/encryption/kms.sock ]; do sleep 0.1; done",
		"systemctl stop kms; rm -f /etc/encryption/kms.sock")
	r.until(t, 2, "mkdir /etc/encryption; echo other >/etc/encryption/config.yaml", "rm -r /etc/encryption")
	r.expectBlocked(t,
		map[string]string{
			"carry-over:n2":  "socket or device /etc/encryption/kms.sock",
			"carry-over:n2+": "/etc/encryption/config.yaml that differs",
		}, "n2")
	r.Plugin(t, "node", "n2", "--dry-run", "--ignore-checks", "carry-over:n2").Exits(0).Says("waived [carry-over:n2]")

	patches := harness.Dir(t, map[string]string{
		"etcd+json.yaml": "[{op: replace, path: /spec/nothing/here, value: 1}]",
	})
	r.expectBlocked(t, map[string]string{"render:n2": "/spec/nothing/here"}, "n2", "--patches", patches)
}

// checkEncryption replaces the key as a second run of a playbook does.
// Only the running API server still has the old one.
func (r rig) checkEncryption(t *testing.T) {
	r.until(t, 1, "sed -i 's/secret: dGhp/secret: AAAA/' /etc/encryption/config.yaml",
		"sed -i 's/secret: AAAA/secret: dGhp/' /etc/encryption/config.yaml")
	r.expectBlocked(t, map[string]string{"encryption-key:n1": `lacks the aescbc key "one"`}, "n2")
	r.Plugin(t, "certs", "renew", "--yes").Exits(1).Says("blocking [encryption-key:n1]",
		"/registry/secrets/default/sealed")
}

func (r rig) checkConsent(t *testing.T) {
	r.Plugin(t, "node", "n2").Exits(1).Says("promote n2", "no terminal", "--yes", "warning [etcd-even-members]")
}
