//go:build e2e && matrix && linux

package migrate_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

const (
	dropEtcdAnnotation = `/^  annotations:/d; /etcd.advertise-client-urls:/d`
	wrongAPIAnnotation = `s/\(advertise-address.endpoint: \).*/\110.78.0.99:6443/`
)

func TestMatrixOldKubeadmOnOneNode(t *testing.T) {
	r := rig{harness.Up(t, lab.Options{Version: "1.31.4"})}

	harness.Step(t, "the annotation is kept and corrected", func(t *testing.T) {
		r.ageConfig(t)
		r.Kubectl(t, "annotate", "--overwrite", "node", "n1", kubeadm.CRISocketAnnotation+"="+wrongSocket)
		run := r.Plugin(t, "migrate-config", "--yes", "-o", "json").Exits(0).Says("[cri-socket-kept:n1]",
			"v1.31.4 takes the CRI socket from the annotation")
		decode(run).expect(t, "succeeded config=migrated n1=migrated")
		if annotations := r.annotations(t, 1); annotations[kubeadm.CRISocketAnnotation] != labSocket ||
			annotations[kubeadm.CRISocketMarker] != "" {
			t.Errorf("the annotations are %v", annotations)
		}
		if files := r.kubeletFiles(t, 1); !strings.Contains(files, socketFlag+"="+labSocket) {
			t.Errorf("the flag is gone:\n%s", files)
		}
		if config := r.configData(t, kubeadm.ConfigMapName)[kubeadm.ClusterConfigKey]; !strings.Contains(config,
			kubeadm.V1beta4) || strings.Contains(config, "NodeLocal") {
			t.Errorf("kubeadm-config is\n%s", config)
		}
		r.Shell(t, 1, "kubeadm upgrade diff v1.31.4")
	})

	harness.Step(t, "the only API server is restarted for its annotation", func(t *testing.T) {
		original := r.editManifest(t, 1, kubeadm.APIServer, wrongAPIAnnotation)
		r.Shell(t, 1, "mv /usr/bin/kubectl /usr/bin/kubectl.away")
		r.Plugin(t, "migrate-config", "--yes").Exits(1).Says("[binaries:n1]", "install kubectl")
		r.Shell(t, 1, "mv /usr/bin/kubectl.away /usr/bin/kubectl")
		got := decode(r.Plugin(t, "migrate-config", "--yes", "-o", "json").Exits(0).Says("[restart-outage:n1]"))
		got.expect(t, "succeeded config=unchanged n1=migrated")
		r.expectRepaired(t, 1, kubeadm.APIServer, original)
		r.Plugin(t, "migrate-config").Exits(0).Says("nothing changed")
		r.ExpectNoLeftovers(t, 1)
	})

	harness.Step(t, "a repair is finished whose manifest was written under a guard with no window", func(t *testing.T) {
		path := kubeadm.ManifestPath(kubeadm.APIServer)
		r.editManifest(t, 1, kubeadm.APIServer, `s/\(advertise-address.endpoint: \).*/\1"10.78.0.99:6443"/`)
		script, err := os.ReadFile("../../../pkg/guard/guard.sh")
		harness.Must(t, err)
		r.Write(t, 1, "/run/guard.sh", string(script))
		r.Shell(t, 1, `SELF=$(cat /run/guard.sh) sh /run/guard.sh begin migrate-kube-apiserver 600 `+path)
		r.editManifest(t, 1, kubeadm.APIServer, "s/10.78.0.99/"+r.Node(1).Address.String()+"/")
		repaired := r.Shell(t, 1, "cat "+path)
		decode(r.Plugin(t, "migrate-config", "--yes", "-o", "json").Exits(0)).expect(t,
			"succeeded config=unchanged n1=migrated")
		if diff := cmp.Diff(repaired, r.Shell(t, 1, "cat "+path)); diff != "" {
			t.Errorf("the manifest (-want +got):\n%s", diff)
		}
		r.ExpectNoLeftovers(t, 1)
	})

	harness.Step(t, "the node undoes a restart after which the only etcd stays away", func(t *testing.T) {
		path := kubeadm.ManifestPath(kubeadm.Etcd)
		r.editManifest(t, 1, kubeadm.Etcd, dropEtcdAnnotation)
		before := r.Shell(t, 1, "cat "+path)
		run := r.Start(t, "migrate-config", "--yes", "--no-snapshot")
		harness.Eventually(t, func() error {
			_, err := r.Node(1).Run(t.Context(), "grep", "-q", kubeadm.EtcdURLAnnotation, path)
			return err
		})
		r.Write(t, 1, path, strings.Replace(before, "    - etcd\n", "    - etcd\n    - --no-such-flag\n", 1)+"\n")
		run.Wait().Exits(1).Says("the node rolled back")
		if diff := cmp.Diff(before, r.Shell(t, 1, "cat "+path)); diff != "" {
			t.Errorf("the manifest (-before +after):\n%s", diff)
		}
		r.ExpectNoLeftovers(t, 1)
	})
}

func TestMatrixRepairOnThreeControlPlaneNodes(t *testing.T) {
	r := rig{harness.Up(t, lab.Options{Workers: 2})}
	// Wrong from the start, since restarting etcd by hand leaves that node NotReady for a while.
	wrong := harness.Dir(t, map[string]string{
		"etcd.yaml": "metadata: {annotations: {" + kubeadm.EtcdURLAnnotation +
			": 'https://10.78.0.99:2379'}}",
		"kube-apiserver.yaml": "metadata: {annotations: {" + kubeadm.APIEndpointAnnotation + ": '10.78.0.99:6443'}}",
	})
	r.Plugin(t, "node", "n3", "--yes", "--no-snapshot").Exits(0)
	r.Plugin(t, "node", "n2", "--yes", "--no-snapshot", "--patches", wrong).Exits(0)
	corrected := func(component string) string {
		return strings.ReplaceAll(r.Shell(t, 2, "cat "+kubeadm.ManifestPath(component)), "10.78.0.99",
			r.Node(2).Address.String())
	}
	apiServer, etcd := corrected(kubeadm.APIServer), corrected(kubeadm.Etcd)
	r.awaitPods(t)
	r.makeLeader(t, 2)

	stop := r.Probe(t.Context())
	got := decode(r.Plugin(t, "migrate-config", "--yes", "-o", "json").Exits(0))
	if reads := stop(); reads.Failed > 0 || reads.Total == 0 {
		t.Errorf("reads through the load balancer: %+v", reads)
	}
	got.expect(t, "succeeded config=migrated n1=migrated n2=migrated n3=migrated")
	if info, err := os.Stat(got.Details.Snapshot); err != nil || info.Size() == 0 {
		t.Errorf("no snapshot at %q: %v", got.Details.Snapshot, err)
	}
	r.expectRepaired(t, 2, kubeadm.APIServer, apiServer)
	r.expectRepaired(t, 2, kubeadm.Etcd, etcd)
	if mirror := r.Kubectl(t, "-n", "kube-system", "get", "pod", "etcd-n2",
		"-o", "yaml"); !strings.Contains(mirror, kubeadm.EtcdURLAnnotation+": https://10.78.0.12:2379") {
		t.Errorf("etcd-n2 lacks its annotation:\n%s", mirror)
	}
	for _, node := range []int{1, 2, 3} {
		r.expectMigrated(t, node)
	}
	r.Plugin(t, "migrate-config").Exits(0).Says("nothing changed")
	r.ExpectNoLeftovers(t, 1, 2, 3)
}

// expectRepaired compares a manifest with kubeadm's own, which differs only in leaving the annotation unquoted.
func (r rig) expectRepaired(t *testing.T, node int, component, original string) {
	t.Helper()
	want := regexp.MustCompile("("+kubeadm.EndpointAnnotation(component)+": )(.*)").ReplaceAllString(original, `$1"$2"`)
	if diff := cmp.Diff(want, r.Shell(t, node, "cat "+kubeadm.ManifestPath(component))); diff != "" {
		t.Errorf("the manifest (-kubeadm's +repaired):\n%s", diff)
	}
}

// makeLeader asks every member to hand over to the node's; only the leader obeys.
func (r rig) makeLeader(t *testing.T, node int) {
	t.Helper()
	const call = `cd /etc/kubernetes/pki/etcd
		call() { curl -s --cacert ca.crt --cert healthcheck-client.crt --key healthcheck-client.key -d "$2" "https://127.0.0.1:2379/v3/maintenance/$1"; }
		field() { call status {} | sed "s/.*\"$1\": *\"\([0-9]*\)\".*/\1/"; }
		`
	id := r.Shell(t, node, call+"field member_id")
	for member := 1; member <= 3; member++ {
		r.Shell(t, member, call+`call transfer-leadership '{"targetID": "`+id+`"}'`)
	}
	if leader := r.Shell(t, node, call+"field leader"); leader != id {
		t.Fatalf("the leader is %s, want %s", leader, id)
	}
}
