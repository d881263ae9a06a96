//go:build e2e && linux

package migrate_test

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

func TestMigrateThenUpgradeWithKubeadm(t *testing.T) {
	r := rig{harness.Up(t, lab.Options{Version: "1.33.4", Workers: 2})}
	oldConfig := r.ageConfig(t)
	r.Kubectl(t, "annotate", "--overwrite", "node", "n2", kubeadm.CRISocketAnnotation+"="+wrongSocket)
	r.Write(t, 3, "/etc/default/kubelet", "KUBELET_EXTRA_ARGS="+socketFlag+"="+labSocket+"\n")
	r.Apply(t, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: workload, namespace: kube-system},
spec: {nodeName: n2, automountServiceAccountToken: false, containers: [{name: pause, image: %q}]}}`, r.PauseImage()))
	r.awaitPods(t)
	containers, oldFiles := r.containers(t), r.kubeletFiles(t, 2)

	harness.Step(t, "a dry run shows the diffs and changes nothing", func(t *testing.T) {
		r.Plugin(t, "migrate-config", "--dry-run").Exits(0).Says("+apiVersion: "+kubeadm.V1beta4,
			"+  NodeLocalCRISocket: true", "-kind: ClusterStatus",
			`+containerRuntimeEndpoint: "`+labSocket, `-KUBELET_KUBEADM_ARGS="`+socketFlag, wrongSocket,
			"[cri-socket-overridden:n3] /etc/default/kubelet")
		if !maps.Equal(oldConfig, r.configData(t, kubeadm.ConfigMapName)) || r.kubeletFiles(t, 2) != oldFiles {
			t.Error("the dry run changed something")
		}
		r.Plugin(t, "migrate-config", "--yes", "--nodes", "n7").Exits(1).Says("[node-unknown:n7]")
		r.Plugin(t, "migrate-config", "--yes", "-l", "no=such").Exits(1).Says("no node matches")
	})

	harness.Step(t, "a kubelet that fails on its new config goes back with the plugin dead", func(t *testing.T) {
		r.expectKubeletRecovers(t, oldFiles)
		if config := r.configData(t,
			kubeadm.ConfigMapName)[kubeadm.ClusterConfigKey]; !strings.Contains(config, kubeadm.V1beta3) {
			t.Errorf("kubeadm-config was converted, though two nodes were not seen:\n%s", config)
		}
	})

	harness.Step(t, "an unreachable node is left, and the others are migrated", func(t *testing.T) {
		before := r.kubeletFiles(t, 3)
		r.Shell(t, 3, "systemctl stop kubelet")
		// The node controller would say the same after 50 s.
		r.Kubectl(t, "patch", "node", "n3", "--subresource=status",
			"-p", `{"status":{"conditions":[{"type":"Ready","status":"Unknown"}]}}`)
		run := r.Plugin(t, "migrate-config", "--yes", "-o", "json").Exits(1).Says("[node-not-ready:n3]",
			"[config-kept-old]")
		decode(run).expect(t, "failed config=unchanged n1=migrated n2=migrated n3=blocked")
		r.expectMigrated(t, 1)
		r.expectMigrated(t, 2)
		if r.kubeletFiles(t, 3) != before || r.annotations(t, 3)[kubeadm.CRISocketAnnotation] != labSocket {
			t.Error("n3 was changed")
		}
		r.Shell(t, 3, "systemctl start kubelet")
		r.Kubectl(t, "wait", "node", "n3", "--for=condition=Ready", "--timeout=2m")
	})

	harness.Step(t, "a second run picks it up", func(t *testing.T) {
		before := r.configData(t, kubeadm.ConfigMapName)
		got := decode(r.Plugin(t, "migrate-config", "--yes", "-o", "json").Exits(0))
		got.expect(t, "succeeded config=migrated n1=unchanged n2=unchanged n3=migrated")
		r.expectMigrated(t, 3)
		if diff := cmp.Diff(before, r.configData(t, got.Details.Config.Backup)); diff != "" {
			t.Errorf("the backup (-want +got):\n%s", diff)
		}
		data := r.configData(t, kubeadm.ConfigMapName)
		for _, want := range []string{
			kubeadm.V1beta4, "NodeLocalCRISocket: true", "- name: profiling", "# for the audit",
		} {
			if len(data) != 1 || !strings.Contains(data[kubeadm.ClusterConfigKey], want) {
				t.Errorf("kubeadm-config lacks %q, or has another key: %v", want, data)
			}
		}
	})

	harness.Step(t, "a third changes nothing, and no container has restarted", func(t *testing.T) {
		state := func() string {
			return r.kubeletPID(t, 1) + r.kubeletPID(t, 2) + r.kubeletPID(t, 3) +
				r.Kubectl(t, "-n", "kube-system", "get", "configmaps", "-o", "yaml")
		}
		before := state()
		r.Plugin(t, "migrate-config").Exits(0).Says("nothing changed")
		if state() != before {
			t.Error("a kubelet restarted, or a ConfigMap changed")
		}
		if diff := cmp.Diff(containers, r.containers(t)); diff != "" {
			t.Errorf("containers (-before +after):\n%s", diff)
		}
		r.ExpectNoLeftovers(t, 1, 2, 3)
	})

	harness.Step(t, "plain kubeadm upgrades a control-plane node and a worker", func(t *testing.T) {
		// The lab has no CoreDNS image, and a v1beta3 configuration had no way to say so.
		const version, waived = "1.34.3", " --ignore-preflight-errors=ImagePull," + lab.UpgradePreflightErrors
		// kubeadm's health check runs the new pause image on any node.
		for node := 1; node <= 3; node++ {
			if err := r.Node(node).InstallVersion(t.Context(), version, "kubeadm"); err != nil {
				t.Fatal(err)
			}
		}
		for i, command := range []string{
			"kubeadm upgrade apply v" + version +
				" --yes --etcd-upgrade=false --certificate-renewal=false --skip-phases=addon/coredns",
			"kubeadm upgrade node",
		} {
			node := i + 1
			r.Shell(t, node, command+waived)
			r.expectMigrated(t, node)
		}
		if server := r.Kubectl(t, "get", "--raw", "/version"); !strings.Contains(server, "v"+version) {
			t.Errorf("the API server is %s", server)
		}
	})
}

// expectKubeletRecovers spoils n2's config just before the kubelet starts without its flag,
// and kills the plugin at that moment.
func (r rig) expectKubeletRecovers(t *testing.T, oldFiles string) {
	const dropIn = "/etc/systemd/system/kubelet.service.d/spoil.conf"
	r.Write(t, 2, "/run/spoil.sh",
		fmt.Sprintf("grep -q -e %s %s || { echo 'maxPods: many' >>%s; touch /run/spoiled; sleep 2; }\n",
			socketFlag, kubeadm.KubeletFlags, kubeadm.KubeletConfig))
	r.Write(t, 2, dropIn, "[Service]\nExecStartPre=/bin/sh /run/spoil.sh\n")
	r.Shell(t, 2, "systemctl daemon-reload")
	succeeds := func(script string) func() error {
		return func() error {
			_, err := r.Node(2).Run(t.Context(), "sh", "-ec", script)
			return err
		}
	}

	run := r.Start(t, "migrate-config", "--yes", "--nodes", "n2")
	harness.Eventually(t, succeeds("test -e /run/spoiled"))
	run.Signal(syscall.SIGKILL).Wait().Exits(-1)

	harness.Eventually(t, succeeds(
		"grep -q 'the kubelet exited' /var/lib/cpjoin/reports/migrate-kubelet; "+
			"test ! -e /var/lib/cpjoin/guards/migrate-kubelet"))
	harness.Eventually(t, func() error {
		output, err := r.Command(t.Context(), "kubectl", "get",
			"--raw", "/api/v1/nodes/n2/proxy/healthz").CombinedOutput()
		if string(output) != "ok" {
			return errors.Join(err, fmt.Errorf("the kubelet answers %s", output))
		}
		return nil
	})
	if diff := cmp.Diff(oldFiles, r.kubeletFiles(t, 2)); diff != "" {
		t.Errorf("the kubelet's files (-before +after):\n%s", diff)
	}
	if annotations := r.annotations(t, 2); annotations[kubeadm.CRISocketAnnotation] != wrongSocket ||
		annotations[kubeadm.CRISocketMarker] != "" {
		t.Errorf("the Node was changed: %v", annotations)
	}
	r.Shell(t, 2, "rm "+dropIn+"; systemctl daemon-reload")
}
