//go:build e2e && linux

// Package rescue measures a rescue beside the same recovery by hand, and the plugin's memory with a large database.
package rescue

import (
	"context"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

// byHand is etcd's documented way to go on from one member, as a script that already has etcdutl and asks nothing.
const byHand = `
systemctl stop kubelet
while pids=$(ss -Htlnp 'sport = 2380 or sport = 6443 or sport = 10257 or sport = 10259' | grep -oP 'pid=\K\d+'); do
  kill -9 $pids; sleep 1
done
flag() { sed -n "s/^ *- --$1=//p" /etc/kubernetes/manifests/etcd.yaml; }
dir=$(mktemp -d /var/lib/restore.XXXXXX)
etcdutl snapshot restore /var/lib/etcd/member/snap/db --skip-hash-check --data-dir "$dir/new" --name "$(flag name)" \
  --initial-advertise-peer-urls "$(flag initial-advertise-peer-urls)" --initial-cluster-token "$dir" \
  --initial-cluster "$(flag name)=$(flag initial-advertise-peer-urls)" --bump-revision 1000000000 --mark-compacted
mv -T /var/lib/etcd/member "$dir/old-member"
mv -T "$dir/new/member" /var/lib/etcd/member
sync -f /var/lib/etcd "$dir"
systemctl start kubelet
export KUBECONFIG=/etc/kubernetes/admin.conf
until kubectl --request-timeout 5s get --raw /readyz; do sleep 1; done
kubectl -n kube-system delete --ignore-not-found lease/cpjoin configmap/cpjoin-journal
kubectl delete pods --all-namespaces -l cpjoin.github.io/run --wait=false
systemctl restart kubelet`

func oneNode(b *testing.B) *harness.Rig {
	r := harness.Up(b, lab.Options{})
	r.InstallPlugin(b, 1)
	return r
}

// BenchmarkLostQuorum takes both ways in turn, each until it has ended and the endpoint takes a write. The quorum is
// lost by adding a voter at an address where no machine is.
func BenchmarkLostQuorum(b *testing.B) {
	const rounds = 3
	r := oneNode(b)
	harness.Must(b, r.Node(1).InstallEtcdutl(b.Context(), "3.5.21"))
	ways := []struct {
		name string
		argv []string
	}{
		{"by-hand-s", []string{"bash", "-ec", byHand}}, {"rescue-s", []string{harness.OnNodePlugin, "rescue", "--yes"}},
	}
	for b.Loop() {
		took := map[string]time.Duration{}
		for round := range rounds * len(ways) {
			ctx, cancel := context.WithTimeout(b.Context(), 5*time.Second)
			_, err := r.Etcd(b, 1).MemberAdd(ctx, []string{fmt.Sprintf("https://%s:2380", r.Node(2).Address)})
			cancel()
			harness.Must(b, err)
			// Long enough for the load balancer to notice.
			time.Sleep(10 * time.Second)
			way, began := ways[round%len(ways)], time.Now()
			r.RunOn(b, 1, way.argv...).Exits(0)
			harness.Eventually(b, func() error {
				return r.Command(b.Context(), "kubectl", "create", "configmap", fmt.Sprint("round-", round),
					"--request-timeout=3s").Run()
			})
			took[way.name] += time.Since(began)
			fmt.Printf("%s %.1f\n", way.name, time.Since(began).Seconds())
		}
		for name, total := range took {
			b.ReportMetric(total.Seconds()/rounds, name)
		}
	}
}

// BenchmarkLargeDatabase saves, defragments and restores 1 GiB in values of 16 KiB. etcd's code for a restore maps the
// file, so that resident size would only count the page cache: the restore runs under the kernel's hard limit instead.
func BenchmarkLargeDatabase(b *testing.B) {
	const mebibytes, valueSize, limit = 1024, 16 << 10, "MemoryMax=250000000"
	r := oneNode(b)
	for b.Loop() {
		client := r.Etcd(b, 1)
		harness.FillEtcd(b, client, "/freed/", mebibytes/8, valueSize)
		harness.FillEtcd(b, client, "/kept/", mebibytes, valueSize)
		harness.FreeEtcd(b, client, "/freed/")
		measure := func(name string, run func() *harness.Run) *harness.Run {
			began, ran := time.Now(), run().Exits(0)
			b.ReportMetric(time.Since(began).Seconds(), name+"-s")
			return ran
		}
		path := filepath.Join(b.TempDir(), "etcd.db")
		b.ReportMetric(float64(measure("snapshot", func() *harness.Run {
			return r.Plugin(b, "etcd", "snapshot", path)
		}).PeakMemory)/1e6, "snapshot-MB")
		b.ReportMetric(float64(measure("defrag", func() *harness.Run {
			return r.Plugin(b, "etcd", "defrag", "--yes", "--no-snapshot").Says("MB won")
		}).PeakMemory)/1e6, "defrag-MB")
		harness.Must(b, r.Node(1).CopyIn(b.Context(), path, "/root/etcd.db"))
		measure("restore", func() *harness.Run {
			return r.RunOn(b, 1, "systemd-run", "--scope", "-p", limit, "sh", "-ec",
				`own=$(sed -n 's/^[0-9]*:memory://p; s/^0:://p' /proc/self/cgroup | head -n 1)
grep -qs ^2499 "/sys/fs/cgroup/memory$own/memory.limit_in_bytes" "/sys/fs/cgroup$own/memory.max"; exec "$@"`,
				"-", harness.OnNodePlugin, "rescue", "--snapshot=/root/etcd.db", "--yes")
		})
		kept, err := r.Etcd(b, 1).Get(b.Context(), "/kept/", clientv3.WithPrefix(), clientv3.WithCountOnly())
		if harness.Must(b, err); kept.Count != mebibytes<<20/valueSize {
			b.Fatalf("%d values came back", kept.Count)
		}
	}
}
