//go:build e2e && linux

// Package recovery backs etcd up, breaks clusters for real, and rescues them.
package recovery

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

// Garbage, because a member that came back empty could be refilled by the one that is left.
const ruinEtcd = `
pid=$(ss -Htlnp 'sport = 2380' | grep -oP 'pid=\K\d+')
kill -STOP $pid
shred -n 1 -s 1M /var/lib/etcd/member/snap/db /var/lib/etcd/member/wal/*.wal
kill -KILL $pid`

func threeNodes(version string) lab.Options {
	return lab.Options{Version: version, ControlPlanes: 3, ClusterConfiguration: "encryptionAlgorithm: ECDSA-P256"}
}

// Each part leaves three healthy members for the next.
func TestBackUpAndRescue(t *testing.T) { up(t, threeNodes("")).backUpAndRescue(t) }

func (r rig) backUpAndRescue(t *testing.T) {
	harness.Step(t, "snapshots", r.snapshots)
	harness.Step(t, "defragmentation", r.defragmentation)
	harness.Step(t, "a snapshot over a link that is cut", r.snapshotOverACutLink)
	harness.Step(t, "no space", r.noSpace)
	harness.Step(t, "lost quorum", r.lostQuorum)
}

func (r rig) snapshots(t *testing.T) {
	dir := t.TempDir()
	own := filepath.Join(dir, "mine")
	r.Plugin(t, "etcd", "snapshot", own).Exits(0)
	r.Plugin(t, "etcd", "snapshot", own).Exits(1).Says("never overwritten")
	for range 3 {
		if run := r.Plugin(t, "etcd", "snapshot", dir, "--keep=2", "--with-pki").Exits(0); run.Stdout+run.Stderr != "" {
			t.Error("it is not quiet")
		}
	}
	files, err := os.ReadDir(dir)
	harness.Must(t, err)
	for _, file := range files {
		if info, _ := file.Info(); info.Mode() != 0o600 || len(files) != 2+2*3 {
			t.Errorf("%s, one of %d files, has the mode %s", file.Name(), len(files), info.Mode())
		}
	}
	// One that an earlier release saved has no record.
	harness.Must(t, os.Link(own, filepath.Join(dir, "etcd-old.db")))
	listing := r.Plugin(t, "etcd", "snapshots", dir).Exits(0).Says("mine", "etcd-old.db").Stdout
	if strings.Count(listing, "\n*") != 4 {
		t.Error("not all four are marked as this cluster's")
	}
	r.ExpectNoLeftovers(t, 1, 2, 3)
}

func (r rig) defragmentation(t *testing.T) {
	client := r.Etcd(t, 1)
	for _, test := range []struct {
		kept int
		way  string
	}{{0, "n1: defragment its database"}, {40, "n1: stop kube-apiserver"}} {
		harness.FillEtcd(t, client, "/kept/", test.kept, 1<<16)
		harness.FillEtcd(t, client, "/freed/", 20, 1<<16)
		harness.FreeEtcd(t, client, "/freed/")
		r.Plugin(t, "status", "--deep").Says("IN USE", "2147.5 MB")
		stop := r.Probe(t.Context())
		r.Plugin(t, "etcd", "defrag", "--yes").Exits(0).Says(test.way, "n1: from", "n2: from", "n3: from")
		if result := stop(); result.Failed > 0 || result.Total == 0 {
			t.Errorf("a client saw %+v", result)
		}
	}
	r.Plugin(t, "etcd", "defrag", "--yes").Exits(0).Says("No member has space to win")
	r.ExpectNoLeftovers(t, 1, 2, 3)
}

func (r rig) noSpace(t *testing.T) {
	client := r.Etcd(t, 2)
	deleted, err := client.Delete(t.Context(), "/kept/", clientv3.WithPrefix())
	harness.Must(t, err)
	_, err = etcdserverpb.NewMaintenanceClient(client.ActiveConnection()).Alarm(t.Context(), &etcdserverpb.AlarmRequest{
		Action: etcdserverpb.AlarmRequest_ACTIVATE, MemberID: deleted.Header.MemberId,
		Alarm: etcdserverpb.AlarmType_NOSPACE,
	})
	harness.Must(t, err)
	r.expectNoWrites(t)
	r.Plugin(t, "etcd", "defrag", "--yes").Exits(1).Says("NOSPACE", "kubectl-cpjoin rescue")
	r.Rescue(t, 1, "--yes").Exits(0).Says("NOSPACE on n2", "is healthy")
	for node := 1; node <= 3; node++ {
		r.Shell(t, node, "test $(stat -c %s /var/lib/etcd/member/snap/db) -lt 30000000")
	}
	r.Kubectl(t, "create", "configmap", "before", "--from-literal=text=größer 大")
	r.Rescue(t, 1).Exits(0).Says("nothing to repair")
}

// One machine is off, and another is up with its data ruined.
func (r rig) lostQuorum(t *testing.T) {
	expectWatched := r.watchConfigMaps(t)
	r.Kubectl(t, "create", "configmap", "last")
	last, err := r.Etcd(t, 1).Get(t.Context(), "any")
	harness.Must(t, err)
	harness.Must(t, r.Node(3).PowerOff(t.Context()))
	r.Shell(t, 2, ruinEtcd)
	r.expectNoWrites(t)
	r.Plugin(t, "status", "--timeout=4s", "--server=https://"+r.Node(1).Address.String()+":6443").Exits(2).Says(
		"reports that etcd has failed", "kubectl-cpjoin rescue")

	r.Rescue(t, 2, "--yes").Exits(1).Says("snap/db is damaged")
	r.Rescue(t, 1, "--yes").Exits(1).Says("rescue --stop")
	r.Rescue(t, 2, "--stop", "--yes").Exits(0)
	r.Rescue(t, 1, "--dry-run").Exits(0).Says("its last write was at", "n3 cannot be reached")
	for _, step := range []string{"stop the kubelet, etcd", "make a cluster", "aside", "put etcd's data",
		"put in place"} {
		r.KillRescue(t, 1, step, "--yes")
	}
	rescued := r.Rescue(t, 1, "--yes").Exits(0).Says("remove n3 --delete-node", "node n2 WORKER")
	r.Shell(t, 1, "test -s /var/lib/cpjoin-rescue/*/var/lib/etcd/member/snap/db; "+
		"test \"$(ls -A /var/lib/etcd)\" = member")
	if _, err := r.Etcd(t, 1).Get(t.Context(), "any",
		clientv3.WithRev(last.Header.Revision)); !errors.Is(err, rpctypes.ErrCompacted) {
		t.Errorf("a client that resumes from before the rescue gets %v, want to be told to list again", err)
	}

	// The third comes back after all, with the old cluster's data.
	harness.Must(t, r.Node(3).PowerOn(t.Context()))
	r.Rescue(t, 3, "--stop", "--yes").Exits(0)
	r.Rescue(t, 3, "--yes").Exits(1).Says("may have gone on without it")
	r.Kubectl(t, "wait", "nodes", "--all", "--for=condition=Ready", "--timeout=3m")
	rescued.Stdout = strings.ReplaceAll(rescued.Stdout, " --delete-node", "")
	r.rebuild(t, rescued, "n3")
	r.awaitHealth(t, "n1", "n2", "n3")
	r.expectConfigMaps(t, "before last")
	harness.ExpectContains(t, r.Kubectl(t, "get", "configmap", "before", "-o", "jsonpath={.data.text}"), "größer 大")
	r.Kubectl(t, "delete", "configmap", "last")
	expectWatched("before")
}

// watchConfigMaps keeps a cache as a controller does. The function waits until that has just those names.
func (r rig) watchConfigMaps(t *testing.T) (expect func(names ...string)) {
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(kubernetes.NewForConfigOrDie(r.RESTConfig()).CoreV1().RESTClient(),
			"configmaps", "default", fields.OneTermNotEqualSelector("metadata.name", "kube-root-ca.crt")),
		ObjectType: &corev1.ConfigMap{}, Handler: cache.ResourceEventHandlerFuncs{},
	})
	go informer.RunWithContext(t.Context())
	cache.WaitForCacheSync(t.Context().Done(), informer.HasSynced)
	return func(names ...string) {
		harness.Eventually(t, func() error {
			got := slices.Sorted(slices.Values(store.ListKeys()))
			if strings.ReplaceAll(strings.Join(got, " "), "default/", "") != strings.Join(names, " ") {
				return fmt.Errorf("the watcher from before has %q, want %q", got, names)
			}
			return nil
		})
	}
}
