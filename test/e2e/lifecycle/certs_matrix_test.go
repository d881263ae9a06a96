//go:build e2e && matrix && linux

package lifecycle

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

// spoilingKubeadm damages the key in a renewed file, in the private copy where kubeadm runs.
const spoilingKubeadm = `real=$(command -v kubeadm); mv "$real" "$real.real"
cat >"$real" <<SCRIPT
#!/bin/sh
"$real.real" "\$@" || exit
[ "\$1 \$2 \$3" != "certs renew scheduler.conf" ] || sed -i 's/client-key-data: .*/client-key-data: AAAA/' /etc/kubernetes/scheduler.conf
SCRIPT
chmod +x "$real"`

func TestMatrixCertsExternalEtcd(t *testing.T) {
	r := rig{harness.Up(t, lab.Options{Version: "1.37.2", IPv6: true, ExternalEtcd: true})}
	r.DiagnoseOnFailure(t)
	r.Plugin(t, "certs", "check").Exits(0).Says("external-etcd at [", "externally issued")
	before := certsByName{}
	for name, certificate := range r.certsOnDisk(t, 1) {
		if !strings.Contains(name, "etcd-external") {
			before[name] = certificate
		}
	}

	t.Run("rollback", func(t *testing.T) {
		r.Shell(t, 1, spoilingKubeadm)
		defer r.Shell(t, 1, `real=$(command -v kubeadm); mv "$real.real" "$real"`)
		r.Plugin(t, "certs", "renew", "--yes").Exits(1).Says("the node rolled back",
			"kube-scheduler keeps exiting", "Rolled back: n1")
		after := r.certsOnDisk(t, 1)
		for name, old := range before {
			if !after[name].Equal(old) {
				t.Errorf("%s was not put back", name)
			}
		}
		r.certsAwaitReady(t, 1)
		r.ExpectNoLeftovers(t, 1)
	})

	t.Run("renew", func(t *testing.T) {
		r.Plugin(t, "certs", "renew", "--yes").Exits(0).Says("[restart-outage]",
			"are not renewed: pki/etcd-external/client.crt", "was down for", "Your own client certificate still")
		r.certsExpectRenewed(t, 1, before)
		r.ExpectNoLeftovers(t, 1)
	})

	t.Run("another user's kubeconfig", func(t *testing.T) {
		own, renewed := filepath.Join(t.TempDir(), "own"), filepath.Join(t.TempDir(), "renewed")
		text := r.Shell(t, 1,
			`kubeadm kubeconfig user --client-name 'Ann O' --org '"a, b"' --org kubeadm:cluster-admins --validity-period 48h 2>/dev/null`)
		harness.Must(t, os.WriteFile(own, []byte(text), 0o600))
		containers := r.certsContainers(t, 1)
		r.Plugin(t, "certs", "check", "--kubeconfig", own).Exits(1).Says("your own client certificate, of Ann O")
		r.Plugin(t, "certs", "renew", "--yes", "--kubeconfig", own, "--kubeconfig-only",
			"--write-kubeconfig", renewed).Exits(0)
		harness.ExpectContains(t, r.Kubectl(t, "--kubeconfig", renewed, "auth", "whoami", "-o", "json"), `"Ann O"`,
			`"a, b"`, `"kubeadm:cluster-admins"`)
		r.Plugin(t, "certs", "check", "--kubeconfig", renewed).Exits(0)
		if r.certsContainers(t, 1) != containers {
			t.Error("--kubeconfig-only has restarted a component")
		}
	})
}

func TestMatrixCertsExternalCA(t *testing.T) {
	r := rig{harness.Up(t, lab.Options{Version: "1.31.4", ExternalCA: true, Workers: 1})}
	r.DiagnoseOnFailure(t)
	r.Plugin(t, "certs", "check", "--selector", "kubernetes.io/os=linux").Exits(0).Says("externally issued",
		"not rotated")
	r.runCerts(t, 1, "renew", "--yes").expectBlockedBy(t, "external-ca:n1")
	r.runCerts(t, 1, "renew", "--yes", "--kubeconfig-only", "--write-kubeconfig", filepath.Join(t.TempDir(), "config")).
		expectBlockedBy(t, "external-ca:")

	harness.Must(t, r.Node(2).PowerOff(t.Context()))
	r.Plugin(t, "certs", "check", "--nodes", "n1,n2").Exits(2).Says(":n2]", "not seen", "pki/apiserver.crt")
}

func TestMatrixCertsShortLived(t *testing.T) {
	r := rig{
		harness.Up(t, lab.Options{
			Version:              "1.31.4",
			ClusterConfiguration: "{certificateValidityPeriod: 240h, caCertificateValidityPeriod: 2400h}",
		}),
	}
	r.DiagnoseOnFailure(t)
	r.Plugin(t, "certs", "check").Exits(1).Says("blocking [certificate-expiry:n1]", "run `kubectl cpjoin certs renew`",
		"warning [authority-expiry]")
	before, kubeconfig := r.certsOnDisk(t, 1), filepath.Join(t.TempDir(), "config")
	args := []string{"certs", "renew", "--yes", "--write-kubeconfig", kubeconfig}

	r.Start(t, args...).SignalAfter(": restart ", os.Interrupt).Wait().Exits(1).Says("warning [authority-expiry]",
		"Renewed: n1")
	r.certsExpectRenewed(t, 1, before)
	r.certsAwaitReady(t, 1)
	containers := r.certsContainers(t, 1)
	r.Plugin(t, args...).Exits(0).Says("Renewed by the interrupted run: n1")
	if r.certsContainers(t, 1) != containers {
		t.Error("n1 was restarted a second time")
	}
	if end := r.runCerts(t, 0, "check", "--days", "5", "--kubeconfig", kubeconfig).
		Details.Workstation.NotAfter; time.Until(end) > 241*time.Hour {
		t.Errorf("the new client certificate outlasts the cluster's certificateValidityPeriod: %s", end)
	}
	r.ExpectNoLeftovers(t, 1)
}
