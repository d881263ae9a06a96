//go:build e2e && matrix && linux

package livedin

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

const restartPKI = "/etc/kubernetes/pki/"

type restartRig struct {
	*harness.Rig
	mirror string
}

// TestMatrixLivedInRestarts restarts the one node of a cluster that is far from stock.
// Each part starts where the last ended.
func TestMatrixLivedInRestarts(t *testing.T) {
	const anyAddress = "{extraArgs: [{name: bind-address, value: 0.0.0.0}]}"
	rig := harness.Up(t, lab.Options{
		Images: []string{"1.34.3"}, KubeletConfiguration: "podLogsDir: /var/podlogs",
		ClusterConfiguration: "{scheduler: " + anyAddress + ", controllerManager: " + anyAddress + "}",
	})
	rig.DiagnoseOnFailure(t)
	r := restartRig{rig, "--mirror=" + rig.Mirror(t, "1.33.4", "1.34.3")}
	r.liveIn(t)
	_ = t.Run("a kubelet that fails unforeseen leaves the control plane running", r.testKubeletFails) &&
		t.Run("a renewal reaches all that the node needs, after a kill too", r.testRenewal) &&
		t.Run("a component that listens everywhere is judged", r.testDeadComponent) &&
		t.Run("an etcd that never comes up on its new minor goes back", r.testEtcdGoesBack) &&
		t.Run("an upgrade renews as a renewal does", r.testUpgrade)
}

func (r restartRig) liveIn(t *testing.T) {
	// As sealos issues it.
	century := r.certificate(t, restartPKI+"apiserver.crt")
	century.NotAfter = time.Now().AddDate(100, 0, 0)
	key, err := keyutil.ParsePrivateKeyPEM([]byte(r.Shell(t, 1, "cat "+restartPKI+"ca.key")))
	harness.Must(t, err)
	signed, err := x509.CreateCertificate(rand.Reader, century, r.certificate(t, restartPKI+"ca.crt"),
		century.PublicKey, key)
	harness.Must(t, err)
	r.Write(t, 1, restartPKI+"apiserver.crt",
		string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})))
	// As kubeadm left the first node until 1.17.
	r.Shell(t, 1, `pem=/var/lib/kubelet/pki/kubelet-client-current.pem
		kubectl --kubeconfig /etc/kubernetes/kubelet.conf config set-credentials system:node:n1 --client-certificate $pem --client-key $pem --embed-certs`)
	r.Shell(t, 1, "ln -s /etc/kubernetes /etc/linked")
	r.Write(t, 1, "/etc/kubernetes/manifests/reader.yaml", fmt.Sprintf(`---
{apiVersion: v1, kind: Pod, metadata: {name: reader, namespace: kube-system},
spec: {volumes: [{name: conf, hostPath: {path: /etc/linked/admin.conf}}], containers: [{name: reader, image: %q,
  command: [etcd, --data-dir=/reader], volumeMounts: [{name: conf, mountPath: /admin.conf}]}]}}`, r.etcdImage(t)))
	r.Kubectl(t, "run", "tenant", "--image="+r.etcdImage(t), `--overrides={"spec":{"nodeName":"n1"}}`,
		"--command", "--", "etcd", "--data-dir=/tenant")
	r.Kubectl(t, "wait", "--for=condition=Ready", "pod/tenant", "--timeout=2m")
	harness.Eventually(t, func() error {
		_, err := r.Node(1).Run(t.Context(), "pgrep", "-f", "^etcd --data-dir=/reader")
		return err
	})
	// As an admin does who is short of space.
	r.Shell(t, 1, "rm -rf /var/log/pods /var/log/containers/*")
}

func (r restartRig) etcdImage(t *testing.T) string {
	return r.Shell(t, 1, "sed -n 's/^ *image: //p' /etc/kubernetes/manifests/etcd.yaml")
}

func (r restartRig) certificate(t *testing.T, path string) *x509.Certificate {
	t.Helper()
	content := []byte(r.Shell(t, 1, "cat "+path))
	if config, err := clientcmd.Load(content); err == nil && strings.HasSuffix(path, ".conf") {
		content = config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo].ClientCertificateData
	}
	chain, err := certutil.ParseCertsPEM(content)
	harness.Must(t, err)
	return chain[0]
}

func (r restartRig) processes(t *testing.T) map[string]string {
	pids := map[string]string{}
	for name, pattern := range map[string]string{
		"api": "^kube-apiserver", "manager": "^kube-controller-manager", "scheduler": "^kube-scheduler",
		"etcd": "^etcd --advertise", "reader": "^etcd --data-dir=/reader", "tenant": "^etcd --data-dir=/tenant",
	} {
		pids[name] = r.Shell(t, 1, "pgrep -f '"+pattern+"' || true")
	}
	return pids
}

// expectRenewal returns a check that all but the long-lived certificate are renewed, and read anew.
func (r restartRig) expectRenewal(t *testing.T) func() {
	renewed := []string{
		restartPKI + "etcd/server.crt", "/etc/kubernetes/admin.conf", "/etc/kubernetes/scheduler.conf",
		"/etc/kubernetes/kubelet.conf",
	}
	old, century, before := map[string]*x509.Certificate{}, r.certificate(t, restartPKI+"apiserver.crt"), r.processes(t)
	for _, path := range renewed {
		old[path] = r.certificate(t, path)
	}
	return func() {
		for _, path := range renewed {
			if now := r.certificate(t, path); !now.NotAfter.After(old[path].NotAfter) ||
				now.Subject.String() != old[path].Subject.String() {
				t.Errorf("%s is for %s until %s; it was for %s until %s",
					path, now.Subject, now.NotAfter, old[path].Subject, old[path].NotAfter)
			}
		}
		if now := r.certificate(t, restartPKI+"apiserver.crt"); !now.Equal(century) {
			t.Errorf("the certificate of a hundred years now ends at %s", now.NotAfter)
		}
		for name, pid := range r.processes(t) {
			if name != "tenant" && (pid == "" || pid == before[name]) {
				t.Errorf("%s was %q, and is %q", name, before[name], pid)
			}
		}
		r.Shell(t, 1, "cmp /etc/kubernetes/admin.conf /proc/$(pgrep -f '^etcd --data-dir=/reader')/root/admin.conf")
		r.ExpectNoLeftovers(t, 1)
	}
}

// testKubeletFails spoils one start of the kubelet, just after the checks have passed.
func (r restartRig) testKubeletFails(t *testing.T) {
	r.Write(t, 1, "/etc/systemd/system/kubelet.service.d/once.conf",
		"[Service]\nExecStartPre=/bin/sh -c '! rm /run/fail-once'\n")
	r.Shell(t, 1, "systemctl daemon-reload")
	before := r.processes(t)
	run := r.Start(t, "certs", "renew", "--yes", "--no-snapshot").SignalAfter("rehearse the restarts", syscall.SIGSTOP)
	r.Write(t, 1, "/run/fail-once", "")
	run.Signal(syscall.SIGCONT).Wait().Exits(1).Says("its static pods were left running")
	if after := r.processes(t); !maps.Equal(before, after) {
		t.Errorf("the processes were %v, and are %v", before, after)
	}
	r.Shell(t, 1,
		"rm /etc/systemd/system/kubelet.service.d/once.conf; systemctl daemon-reload; rm -rf /var/log/containers/*")
	r.ExpectNoLeftovers(t, 1)
}

func (r restartRig) testRenewal(t *testing.T) {
	expectRenewed, tenant := r.expectRenewal(t), r.processes(t)["tenant"]
	r.Start(t, "certs", "renew", "--yes").SignalAfter(": restart ", syscall.SIGKILL).Wait().Says(
		"[certificate-kept:n1]", "the static pod reader")
	harness.Eventually(t, func() error {
		_, err := r.Node(1).Run(t.Context(), "grep", "-qx", "done", "/var/lib/cpjoin/guards/certs/job")
		return err
	})
	// Without consent, not even the interrupted run is settled.
	r.Plugin(t, "certs", "renew").Exits(1).Says("An earlier run was interrupted", "nothing was changed")
	r.Shell(t, 1, "test -e /var/lib/cpjoin/guards/certs/state")
	r.Plugin(t, "certs", "renew", "--yes").Exits(0).Says("Renewed by the interrupted run: n1")
	expectRenewed()
	if r.processes(t)["tenant"] != tenant {
		t.Error("the renewal has killed a workload whose process is named etcd")
	}
}

func (r restartRig) testDeadComponent(t *testing.T) {
	patches := harness.Dir(t, map[string]string{
		"kube-controller-manager+json.yaml": "[{op: add, path: /spec/containers/0/command/-, value: " +
			"--controllers=nosuch}]",
	})
	r.Plugin(t, "upgrade", "apply", "v1.33.4", "--yes", r.mirror, "--patches", patches).Exits(1).Says(
		"kube-controller-manager keeps exiting", "nosuch", "Rolled back: n1")
	r.Shell(t, 1, "curl -sfk https://127.0.0.1:10257/healthz")
	r.ExpectNoLeftovers(t, 1)
}

func (r restartRig) upgrade(t *testing.T, flags ...string) *harness.Run {
	return r.Plugin(t,
		append([]string{"upgrade", "apply", "v1.34.3", "--yes", r.mirror, "--ignore-checks=etcd-version"}, flags...)...)
}

// testEtcdGoesBack gives the new etcd a flag that passes its trial, which has a port of its own.
func (r restartRig) testEtcdGoesBack(t *testing.T) {
	image := r.etcdImage(t)
	patches := harness.Dir(t, map[string]string{
		"etcd+json.yaml": "[{op: add, path: /spec/containers/0/command/-, value: --listen-client-http-urls=no-url}]",
	})
	r.upgrade(t, "--patches", patches).Exits(1).Says("etcd keeps exiting", "Rolled back: n1")
	if now := r.etcdImage(t); now != image {
		t.Errorf("etcd's manifest has %s, want %s", now, image)
	}
	r.Kubectl(t, "get", "pod", "tenant")
	r.ExpectNoLeftovers(t, 1)
}

func (r restartRig) testUpgrade(t *testing.T) {
	expectRenewed := r.expectRenewal(t)
	r.upgrade(t).Exits(0).Says("[certificate-kept:n1]", "Now on v1.34.3: n1")
	expectRenewed()
}
