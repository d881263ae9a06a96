//go:build e2e && matrix && linux

package livedin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

const (
	hostOnWorkstation = "CPJOIN_TEST_ON_WORKSTATION"
	hostNext          = "1.34.3"
)

// TestMatrixLivedInHost has a worker that is full, then packaged, then short of disk;
// and a slow way to the control plane.
func TestMatrixLivedInHost(t *testing.T) {
	if os.Getenv(hostOnWorkstation) != "" {
		hostFromWorkstation(t)
		return
	}
	r := harness.Up(t, lab.Options{Workers: 1, Images: []string{hostNext}})
	binaries, err := lab.Binaries(t.Context(), hostNext)
	harness.Must(t, err)
	plan := []string{
		"upgrade", "plan", "v" + hostNext, "--ignore-checks=etcd-version", "--no-drain", "--discard-edits",
		"-o", "json",
	}
	planBinaries := append(slices.Clone(plan), "--binaries", binaries)

	t.Run("from the workstation", func(t *testing.T) {
		// client-go's exec ignores a dialer.
		self, err := os.Executable()
		harness.Must(t, err)
		cmd := r.Command(t.Context(), self, "-test.v", "-test.run=^TestMatrixLivedInHost$")
		cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, hostOnWorkstation+"=1"), t.Output(), t.Output()
		harness.Must(t, cmd.Run())
		r.ExpectNoLeftovers(t, 1)
	})
	t.Run("a full node", func(t *testing.T) {
		hostConfigure(t, r, "maxPods: 4", "{.status.allocatable.pods}=4")
		for i := range 3 { // and kube-proxy
			r.Apply(t, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: full-%d},
  spec: {nodeName: n2, terminationGracePeriodSeconds: 0, containers: [{name: c, image: "%s"}]}}`, i, r.PauseImage()))
		}
		r.Kubectl(t, "wait", "--for=condition=Ready", "pod", "--all", "--timeout=2m")
		for _, command := range [][]string{{"node", "n2", "--dry-run", "-o", "json"}, planBinaries} {
			r.Plugin(t, command...).Exits(1).Says(`"blocked"`, "node-full", "maxPods")
		}
		r.Plugin(t, "images", "pull", "--nodes", "n2").Exits(1).Says("maxPods")
		r.Kubectl(t, "delete", "pod", "full-0")
		r.Plugin(t, planBinaries...).Exits(1).Says("node-full", "room for 1 more")
		if got := r.Kubectl(t, "get", "pods", "-o", "jsonpath={.items[*].status.phase}"); got != "Running Running" {
			t.Errorf("the workloads are %s", got)
		}
		r.ExpectNoLeftovers(t, 2)
	})
	t.Run("a package manager that would downgrade", func(t *testing.T) {
		repository, err := r.ServeApt(t.Context(), r.Version(), hostNext)
		harness.Must(t, err)
		defer repository.Stop()
		harness.Must(t, r.Node(2).UseApt(t.Context(), repository))
		r.Plugin(t, planBinaries...).Exits(0)
		r.Shell(t, 2, "apt-mark unhold kubelet")
		r.Plugin(t, planBinaries...).Exits(1).Says("package-downgrade", "apt-mark hold kubelet")
		r.Write(t, 2, lab.AptSources, repository.Source(r.Version())+"\n"+repository.Source(hostNext)+"\n")
		r.Write(t, 2, "/etc/apt/preferences.d/kubernetes", "Package: kube*\nPin: version 1.33.*\nPin-Priority: 1001\n")
		r.Plugin(t, append(plan, "--mirror", r.Mirror(t, hostNext))...).Exits(1).Says("package-downgrade",
			"Pin-Priority")
	})
	t.Run("disk pressure", func(t *testing.T) {
		r.Shell(t, 2,
			"sed -i '/^maxPods:/d; /^evictionHard:/,/^[a-z]/{/^evictionHard:/d; /^ /d}' /var/lib/kubelet/config.yaml")
		hostConfigure(t, r, "evictionHard: {nodefs.available: 99.9%}",
			`{.status.conditions[?(@.type=="DiskPressure")].status}=True`)
		run := r.Plugin(t, "node", "n2", "--dry-run", "-o", "json").Says("compare with the control plane")
		if strings.Contains(run.Stdout, "helper-") || strings.Contains(run.Stdout, "node-full") {
			t.Errorf("no helper ran: %s", run.Stdout)
		}
	})
}

func hostConfigure(t *testing.T, r *harness.Rig, setting, effect string) {
	r.Shell(t, 2, "echo '"+setting+"' >>/var/lib/kubelet/config.yaml; systemctl restart kubelet")
	r.Kubectl(t, "wait", "node/n2", "--timeout=2m", "--for=jsonpath="+effect)
	r.Kubectl(t, "wait", "node/n2", "--timeout=2m", "--for=condition=Ready")
}

func hostFromWorkstation(t *testing.T) {
	cluster, err := lab.Attach()
	harness.Must(t, err)
	r := &harness.Rig{Cluster: cluster}
	config, err := clientcmd.BuildConfigFromFlags("", cluster.Kubeconfig())
	harness.Must(t, err)
	pool := host.NewPool(cluster.Client(), config, host.Options{Namespace: metav1.NamespaceSystem, Lifetime: time.Hour})
	defer func() { harness.Must(t, pool.Close(context.Background())) }()
	node, err := cluster.Client().CoreV1().Nodes().Get(t.Context(), "n1", metav1.GetOptions{})
	harness.Must(t, err)
	on, err := pool.Open(t.Context(), node, cluster.PauseImage())
	harness.Must(t, err)

	t.Run("a retry runs alone, and the first try's unit goes on", func(t *testing.T) {
		defer r.Shell(t, 1, "systemctl stop detached; rm -f /run/try.*")
		output, err := on.Run(t.Context(), host.Script{
			Name: "retried", Timeout: 3 * time.Second, Text: `exec 9>/run/try.lock
			flock -n 9 || { echo beside; exit; }
			[ ! -e /run/try.began ] || exec systemctl is-active detached
			touch /run/try.began; systemd-run --quiet --collect --unit detached sleep 600; env -i sleep 600`,
		})
		if string(output) != "active\n" || err != nil {
			t.Errorf("got %q, %v", output, err)
		}
	})
	t.Run("a slow link does not hold etcd's snapshot open", func(t *testing.T) { hostSlowSnapshot(t, r, on) })
}

// hostSlowConn reads 100 kB/s while slow is set.
type hostSlowConn struct {
	net.Conn
	slow *atomic.Bool
}

func (c hostSlowConn) Read(buffer []byte) (int, error) {
	count, err := c.Conn.Read(buffer)
	if c.slow.Load() {
		time.Sleep(time.Duration(count) * 10 * time.Microsecond)
	}
	return count, err
}

func hostSlowSnapshot(t *testing.T, r *harness.Rig, on *host.Host) {
	var slow atomic.Bool
	read := func(name string) []byte { return []byte(r.Shell(t, 1, "cat /etc/kubernetes/pki/etcd/"+name)) }
	client, err := etcd.NewClient(
		etcd.Credentials{CA: read("ca.crt"), Cert: read("healthcheck-client.crt"), Key: read("healthcheck-client.key")},
		[]string{"https://" + net.JoinHostPort(r.Node(1).Address.String(), "2379")},
		func(ctx context.Context, address string) (net.Conn, error) {
			conn, err := on.Dial(ctx, address)
			return hostSlowConn{conn, &slow}, err
		})
	harness.Must(t, err)
	defer client.Close()
	for range 2 {
		began := time.Now()
		_, unsaved := client.Snapshot(t.Context(), t.TempDir()+"/small.db")
		harness.Must(t, unsaved)
		t.Log("a small snapshot took", time.Since(began))
	}

	direct := r.Etcd(t, 1)
	for i := range 80 {
		_, err := direct.Put(t.Context(), fmt.Sprint("/ballast/", i), strings.Repeat("x", 1<<20))
		harness.Must(t, err)
	}
	const closed = "curl -s 127.0.0.1:2381/metrics | grep ^etcd_disk_backend_snapshot_duration_seconds_count"
	before, saved := r.Shell(t, 1, closed), make(chan error, 1)
	slow.Store(true)
	go func() {
		_, err := client.Snapshot(t.Context(), t.TempDir()+"/large.db")
		saved <- err
	}()
	for deadline := time.Now().Add(time.Minute); r.Shell(t, 1, closed) == before; time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Error("etcd still holds the snapshot open")
			break
		}
	}
	slow.Store(false)
	harness.Must(t, <-saved)
	harness.Eventually(t, func() error {
		if held := r.Shell(t, 1, "ls -l /proc/[0-9]*/fd 2>/dev/null | grep cpjoin-spool || true"); held != "" {
			return errors.New(held)
		}
		return nil
	})
}
