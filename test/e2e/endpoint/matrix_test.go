//go:build e2e && matrix && linux

package endpoint

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

const name, named = "api.lab.test", "api.lab.test:6443"

func (r rig) resolveName(t *testing.T) {
	for _, n := range r.Nodes() {
		r.Shell(t, n, fmt.Sprintf("echo %s %s >>/etc/hosts", r.Workstation(), name))
	}
}

func TestMatrixChangeOnThreeNodes(t *testing.T) {
	r := rig{harness.Up(t, lab.Options{Version: "1.34.3", ControlPlanes: 3, Workers: 1})}
	r.DiagnoseOnFailure(t)
	r.awaitProxies(t)
	r.resolveName(t)
	old := r.LoadBalancer()

	t.Run("an interrupt among the certificates undoes them", func(t *testing.T) {
		before := r.fingerprint(t)
		r.Start(t, "endpoint", "set", named, "--yes").SignalAfter("n1: reissue", syscall.SIGINT).Wait().Exits(1).
			Says(`n1: roll back "reissue`)
		r.expectUnchanged(t, before)
	})

	t.Run("without the CA's key", func(t *testing.T) {
		r.Shell(t, 3, "mv /etc/kubernetes/pki/ca.key /root")
		defer r.Shell(t, 3, "mv /root/ca.key /etc/kubernetes/pki")
		r.expectBlocked(t, named, "external-ca:n3", "ca.key")
	})

	t.Run("change, without a worker", func(t *testing.T) {
		// Clusters that have been upgraded for years have this one at the endpoint.
		r.Shell(t, 2, fmt.Sprintf("sed -i 's|server: .*|server: https://%s|' /etc/kubernetes/scheduler.conf", old))
		scheduler := r.Shell(t, 2, "pgrep -x kube-scheduler")
		r.Shell(t, 4, "mv /etc/kubernetes/kubelet.conf /root")
		defer r.Shell(t, 4, "mv /root/kubelet.conf /etc/kubernetes")
		r.expectBlocked(t, named, "endpoint-node-skipped:n4", "kubelet.conf")

		r.Start(t, "endpoint", "set", named, "--yes", "--ignore-checks=endpoint-node-skipped:n4").SignalAfter(
			"n2: reissue", syscall.SIGKILL).Wait()
		stop := r.Probe(t.Context())
		run := r.Plugin(t, "endpoint", "set", named, "--yes", "--ignore-checks=endpoint-node-skipped:n4")
		if reads := stop(); reads.Failed > 0 {
			t.Errorf("reads at the old endpoint failed: %+v", reads)
		}
		run.Exits(0).Says("n1: settle what an interrupted run left", "node/n4 was skipped",
			"endpoint set "+named+" --from "+old)
		for n := 1; n <= 3; n++ {
			own := r.ownAddress(n)
			want := map[string]string{
				"admin": named, "kube-proxy": named, "kubelet": own, "controller-manager": own, "scheduler": own,
			}
			switch n {
			case 1:
				want["super-admin"] = named
			case 2:
				want["scheduler"] = named
			}
			r.expectServers(t, n, want)
			r.expectServes(t, n, name, r.Workstation().String(), r.Node(n).Name)
		}
		if r.Shell(t, 2, "pgrep -x kube-scheduler") == scheduler {
			t.Error("n2's scheduler was not restarted")
		}
		harness.ExpectContains(t, r.clusterConfiguration(t, "kubeadm-config"),
			"certSANs: ["+r.Workstation().String()+"]", named)
	})

	t.Run("the worker follows", func(t *testing.T) {
		r.Plugin(t, "endpoint", "set", named, "--yes").Exits(0).Says("endpoint-other-address:n4", "nothing changed")

		const dropIn = "/usr/lib/systemd/system/kubelet.service.d/99-refuse.conf"
		r.Write(t, 4, dropIn, "[Service]\nExecStartPre=/bin/sh -c '! grep -q "+name+" /etc/kubernetes/kubelet.conf'\n")
		r.Shell(t, 4, "systemctl daemon-reload")
		proxies := r.proxyPods(t)
		// The rehearsal would refuse this kubelet, and it is the guard that is tested.
		failed := r.set(t, 1, named, "--yes", "--from", old, "--ignore-checks=kubelet-start")
		if failed.Details.Nodes[3].Status != "failed" {
			t.Errorf("with a kubelet that does not start, the result is %+v", failed)
		}
		harness.ExpectContains(t, r.Shell(t, 4, "grep server: /etc/kubernetes/kubelet.conf"), old)
		if !slices.Equal(r.proxyPods(t), proxies) {
			t.Error("kube-proxy was restarted on a worker that was put back")
		}
		r.Shell(t, 4, "rm "+dropIn+"; systemctl daemon-reload")
		r.Kubectl(t, "wait", "node/n4", "--for=condition=Ready", "--timeout=2m")

		// The journal has kept --from.
		r.Plugin(t, "endpoint", "set", named, "--yes").Exits(0).Says("n4: restart kube-proxy")
		r.expectServers(t, 4, map[string]string{"kubelet": named, "kube-proxy": named})
		r.ExpectNoLeftovers(t, r.Nodes()...)
		if command := r.Shell(t, 1, "kubeadm token create --print-join-command"); !strings.Contains(command, named) {
			t.Error("kubeadm's join command does not name the new endpoint")
		}
	})
}

func TestMatrixFirstEndpoint(t *testing.T) {
	for title, options := range map[string]lab.Options{
		"1.31 on IPv6":            {Version: "1.31.4", IPv6: true},
		"1.37 with external etcd": {Version: "1.37.2", ExternalEtcd: true},
	} {
		t.Run(title, func(t *testing.T) {
			options.NoEndpoint, options.Workers = true, 1
			r := rig{harness.Up(t, options)}
			r.DiagnoseOnFailure(t)
			r.awaitProxies(t)
			endpoint := r.LoadBalancer()
			expectMentions(t, r.set(t, 0, endpoint, "--yes"))
			r.expectServers(t, 2, map[string]string{"kubelet": endpoint, "kube-proxy": endpoint})
			r.expectServes(t, 1, r.Workstation().String(), r.Node(1).Address.String())
			if again := r.set(t, 0, endpoint, "--yes"); again.Outcome != "unchanged" {
				t.Errorf("a further run gives %+v", again)
			}
		})
	}
}
