//go:build e2e && matrix && linux

package livedin

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

const podsManifests = "/etc/kubernetes/manifests/"

// TestMatrixLivedInPods has static pods that run, and would not start again, or not as they are.
func TestMatrixLivedInPods(t *testing.T) {
	const next = "1.34.3"
	r := harness.Up(t, lab.Options{Workers: 1, Images: []string{next}})
	plan := func(t *testing.T, version string, more ...string) *harness.Run {
		binaries, err := lab.Binaries(t.Context(), version)
		harness.Must(t, err)
		return r.Plugin(t,
			append([]string{"upgrade", "apply", "v" + version, "--dry-run", "--control-plane-only", "--no-drain",
				"--binaries", binaries, "--ignore-checks=etcd-version"}, more...)...)
	}
	stored := r.Kubectl(t, "-n", "kube-system", "get", "configmap", "kubeadm-config",
		"-o", "jsonpath={.data.ClusterConfiguration}") + "\n"
	config := func(t *testing.T, old, replacement string) string {
		harness.ExpectContains(t, stored, old)
		return "--config=" +
			filepath.Join(harness.Dir(t, map[string]string{"c.yaml": strings.Replace(stored, old, replacement, 1)}),
				"c.yaml")
	}
	arrange := func(t *testing.T, do, undo string) {
		r.Shell(t, 1, do)
		t.Cleanup(func() {
			_, err := r.Node(1).Run(context.WithoutCancel(t.Context()), "sh", "-ec", undo)
			harness.Must(t, err)
		})
	}

	t.Run("a stock node", func(t *testing.T) { plan(t, next).Exits(0) })
	t.Run("a flag that names no file", func(t *testing.T) {
		plan(t, r.Version(),
			config(t, "scheduler: {}", "scheduler: {extraArgs: [{name: config, value: /nonexistent}]}")).
			Exits(1).Says("static-pod-files", "/nonexistent")
	})
	t.Run("a field that the scheduler refuses", func(t *testing.T) {
		const file = "/etc/kubernetes/scheduler.yaml"
		r.Write(t, 1, file,
			"apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\npercentageOfNodes: 5\n")
		plan(t, r.Version(), config(t, "scheduler: {}", fmt.Sprintf(
			"scheduler: {extraArgs: [{name: config, value: %[1]s}], extraVolumes: [{name: config, hostPath: "+
				"%[1]s, mountPath: %[1]s}]}", file))).
			Exits(1).Says("static-pod-files", `unknown field "percentageOfNodes"`)
	})
	t.Run("a certificate beside its kubeconfig", func(t *testing.T) {
		arrange(t, `cd /etc/kubernetes; cp -p scheduler.conf /root
			kubeadm kubeconfig user --client-name system:kube-scheduler --validity-period 120h >/root/short.conf
			sed -n 's/.*client-certificate-data: //p' /root/short.conf | base64 -d >pki/short.crt
			sed -i 's|client-certificate-data: .*|client-certificate: pki/short.crt|; s|client-key-data: .*|client-key: pki/short.key|' scheduler.conf`,
			"cd /etc/kubernetes; cat /root/scheduler.conf >scheduler.conf; rm pki/short.crt")
		r.Plugin(t, "status", "--deep").Says("certificate-expiry", "pki/short.crt")
	})
	t.Run("a copy of a manifest", func(t *testing.T) {
		arrange(t, "cp -p "+podsManifests+"kube-scheduler.yaml "+podsManifests+"kube-scheduler.yaml.bak",
			"rm "+podsManifests+"*.bak")
		plan(t, r.Version(), config(t, "scheduler: {}", `scheduler: {extraArgs: [{name: v, value: "2"}]}`)).
			Exits(1).Says("static-pod-manifest", "kube-scheduler.yaml.bak")
	})
	t.Run("a copy mounted over etcd's data", func(t *testing.T) {
		arrange(t, "cp -a /var/lib/etcd /var/lib/etcd-copy; mount --bind /var/lib/etcd-copy /var/lib/etcd",
			"umount /var/lib/etcd; rm -r /var/lib/etcd-copy")
		plan(t, next).Exits(1).Says("etcd-data-dir", "the running etcd has open")
	})
	t.Run("the stored configuration against the manifest", func(t *testing.T) {
		store := func(text string) {
			r.Kubectl(t, "-n", "kube-system", "patch", "configmap", "kubeadm-config",
				"-p", fmt.Sprintf(`{"data": {"ClusterConfiguration": %q}}`, text))
		}
		defer store(stored)
		store(strings.Replace(stored, "scheduler: {}",
			"scheduler: {extraArgs: [{name: bind-address, value: 0.0.0.0}]}", 1))
		plan(t, r.Version()).Exits(0).Says("replaces kubeadm's defaults", "--bind-address=127.0.0.1")

		const manifest = podsManifests + "kube-scheduler.yaml"
		arrange(t,
			"cp -p "+manifest+" /root/s.yaml; sed -e 's/--bind-address=.*/\"--bind-address=::\"/' -e 's#image: "+
				"[^/]*#image: mine.test#' "+
				"/root/s.yaml >/root/edited; mv /root/edited "+manifest, "mv /root/s.yaml "+manifest)
		plan(t, r.Version()).Exits(1).Says("would erase hand edits", "--bind-address=::", "edited-image", "mine.test/")
	})
	t.Run("a longer timeout", func(t *testing.T) {
		binaries, err := lab.Binaries(t.Context(), r.Version())
		harness.Must(t, err)
		dir := harness.Dir(t, map[string]string{
			"c.yaml": "apiVersion: kubeadm.k8s.io/v1beta4\nkind: UpgradeConfiguration\n" +
				"timeouts: {controlPlaneComponentHealthCheck: 15m}\n",
		})
		r.Plugin(t, "upgrade", "diff", "v"+r.Version(), "--binaries", binaries, "--config", dir+"/c.yaml").
			Says("failureThreshold: 90")
	})
	t.Run("a field that --config leaves out", func(t *testing.T) {
		plan(t, r.Version(), config(t, "  podSubnet:", "  # podSubnet:")).Exits(1).Says("config-omits",
			"networking.podSubnet")
	})
	t.Run("a setting that etcd refuses", func(t *testing.T) {
		plan(t, r.Version(), config(t, "  local:\n",
			"  local:\n    extraEnvs: [{name: ETCD_LOG_LEVEL, value: nosuch}]\n")).Exits(1).Says("etcd-trial")
	})
	t.Run("v2 data", func(t *testing.T) {
		podsEditEtcd(t, r, `s#^    - etcd$#&\n    - --enable-v2=true#`, "enable-v2")
		harness.Eventually(t, func() error {
			_, err := r.Node(1).Run(t.Context(), "sh",
				"-c", `cd /etc/kubernetes/pki/etcd && curl -sSf -m 5 --http1.1 --cacert ca.crt \
				--cert healthcheck-client.crt --key healthcheck-client.key -X PUT -d value=old https://127.0.0.1:2379/v2/keys/network/config`)
			return err
		})
		podsEditEtcd(t, r, "s#--enable-v2=true#--force-new-cluster#", "force-new-cluster")
		plan(t, next).Exits(1).Says("etcd-v2-data")
	})
	t.Run("a one-time flag", func(t *testing.T) {
		r.Plugin(t, "node", "n2", "--dry-run").Exits(1).Says("one-time-flag", "--force-new-cluster")
	})
}

// podsEditEtcd edits n1's etcd manifest, and waits until an etcd with that option serves.
func podsEditEtcd(t *testing.T, r *harness.Rig, sed, option string) {
	t.Helper()
	r.Shell(t, 1,
		fmt.Sprintf(`sed '%s' %[2]setcd.yaml >/root/etcd.yaml; mv /root/etcd.yaml %[2]setcd.yaml`, sed, podsManifests))
	harness.Eventually(t, func() error {
		_, err := r.Node(1).Run(t.Context(), "sh", "-ec", `pgrep -a -x etcd | grep -q -e "$0"
			kubectl --kubeconfig /etc/kubernetes/admin.conf --request-timeout 5s get --raw /readyz`, option)
		return err
	})
}
