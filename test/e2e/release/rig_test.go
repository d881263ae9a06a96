//go:build e2e && linux

// Package release delivers programs and packages to a real node, with pkg/release and pkg/host.
package release

import (
	"context"
	"flag"
	"os"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

const (
	next          = "1.34.3"
	target        = "v" + next
	onWorkstation = "CPJOIN_TEST_ON_WORKSTATION"
)

// rig is a cluster of one node, and the way onto it.
type rig struct {
	*harness.Rig
	host *host.Host
}

func TestRelease(t *testing.T) {
	onCluster(t, func(r rig) {
		t.Run("binaries", r.testBinaries)
		t.Run("apt", r.testApt)
	})
}

// onCluster starts a cluster, and runs the test again on its workstation, since client-go's exec ignores a dialer.
// The workstation has no route out, so whatever needs one is done first, by prepare.
func onCluster(t *testing.T, test func(rig), prepare ...func(*lab.Cluster)) {
	if os.Getenv(onWorkstation) != "" {
		test(attach(t))
		return
	}
	if err := lab.Available(); err != nil && os.Getenv("CI") != "true" {
		t.Skipf("SKIPPED, no lab: %v", err)
	}
	_, err := lab.Binaries(t.Context(), next)
	must(t, err)
	cluster, err := lab.Up(t.Context(), lab.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, lab.Down()) })
	for _, step := range prepare {
		step(cluster)
	}
	self, err := os.Executable()
	must(t, err)
	_, subtests, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
	cmd := cluster.Command(t.Context(), self, "-test.v", "-test.run=^"+t.Name()+"$/"+subtests)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, onWorkstation+"=1"), t.Output(), t.Output()
	must(t, cmd.Run())
}

func attach(t *testing.T) rig {
	cluster, err := lab.Attach()
	must(t, err)
	config, err := clientcmd.BuildConfigFromFlags("", cluster.Kubeconfig())
	must(t, err)
	pool := host.NewPool(cluster.Client(), config, host.Options{Namespace: metav1.NamespaceSystem, Lifetime: time.Hour})
	t.Cleanup(func() { must(t, pool.Close(context.Background())) })
	node, err := cluster.Client().CoreV1().Nodes().Get(t.Context(), "n1", metav1.GetOptions{})
	must(t, err)
	on, err := pool.Open(t.Context(), node, cluster.PauseImage())
	must(t, err)
	return rig{&harness.Rig{Cluster: cluster}, on}
}

// dir names a directory on the node, which goes when the test ends.
func (r rig) dir(t *testing.T, name string) string {
	dir := "/var/lib/staged/" + name
	t.Cleanup(func() { r.Shell(t, 1, "rm -rf "+dir) })
	return dir
}

func (r rig) expect(t *testing.T, script, want string) {
	t.Helper()
	if got := r.Shell(t, 1, script); got != want {
		t.Errorf("%s printed:\n%s\nwant:\n%s", script, got, want)
	}
}

// unchanged returns a check that a script still prints what it does now.
func (r rig) unchanged(t *testing.T, script string) func(*testing.T) {
	t.Helper()
	before := r.Shell(t, 1, script)
	return func(t *testing.T) {
		t.Helper()
		r.expect(t, script, before)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("the error is %v, want one that says %q", err, text)
		}
	}
}
