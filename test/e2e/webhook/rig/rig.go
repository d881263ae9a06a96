//go:build e2e && linux

// Package rig installs the webhook's chart in a lab cluster, for its end-to-end tests and benchmarks.
package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/cpjoin/cpjoin/test/lab"
)

// Where the chart puts things.
const (
	Namespace = "cpjoin-system"
	Name      = "cpjoin-webhook"
)

const (
	repository = "localhost/cpjoin-webhook"
	patience   = 3 * time.Minute
)

// Rig is a cluster that has the webhook's image.
type Rig struct {
	*lab.Cluster
	root, archive string
}

// Build makes the image, and leaves Cluster to the caller. It comes first: with nothing compiled yet, a cluster would
// starve beside that build.
func Build(t testing.TB) *Rig {
	_, noHelm := exec.LookPath("helm")
	for _, err := range []error{lab.Available(), noHelm} {
		if err != nil && os.Getenv("CI") == "true" {
			t.Fatal(err)
		} else if err != nil {
			t.Skipf("SKIPPED, so the webhook is NOT TESTED on a cluster: %v", err)
		}
	}
	module, err := exec.CommandContext(t.Context(), "go", "env", "GOMOD").Output()
	Must(t, err)
	r := &Rig{root: filepath.Dir(strings.TrimSpace(string(module))), archive: filepath.Join(t.TempDir(), "image.tar")}

	build := exec.CommandContext(t.Context(), "go", "run", "./hack/image", "-arch", runtime.GOARCH,
		"-image", repository+":test", "-output", r.archive)
	build.Dir = r.root
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building the image: %v\n%s", err, output)
	}
	return r
}

// Up removes the cluster again when the test ends.
func Up(t testing.TB) *Rig {
	r := Build(t)
	cluster, err := lab.Up(t.Context(), lab.Options{Version: "1.33.4"})
	Must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			r.explain(t)
		}
		Must(t, lab.Down())
	})
	r.Use(t, cluster, 1)
	return r
}

// Use gives the image to some nodes of a cluster that is up.
func (r *Rig) Use(t testing.TB, cluster *lab.Cluster, nodes ...int) {
	r.Cluster = cluster
	for _, n := range nodes {
		Must(t, r.Node(n).LoadImages(t.Context(), r.archive))
	}
}

// Boot starts another machine that has the image, and does not join it.
func (r *Rig) Boot(t testing.TB, n int) *lab.Node {
	node, err := r.Cluster.Boot(t.Context(), n)
	Must(t, err)
	Must(t, node.LoadImages(t.Context(), r.archive))
	return node
}

// Run runs a program on the workstation, and returns all that it printed.
func (r *Rig) Run(t testing.TB, program string, args ...string) string {
	t.Helper()
	output, err := r.Command(t.Context(), program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, output)
	}
	return string(output)
}

// Install installs or upgrades the release with these values, and returns when only its new pods are left.
func (r *Rig) Install(t testing.TB, values ...string) {
	t.Helper()
	args := []string{
		"upgrade", "--install", "cpjoin", filepath.Join(r.root, "charts", Name), "--namespace", Namespace,
		"--create-namespace",
		"--wait", "--set", "image.repository=" + repository + ",image.tag=test",
	}
	for _, value := range values {
		args = append(args, "--set", value)
	}
	r.Run(t, "helm", args...)
	Eventually(t, "the old replicas are gone", func(ctx context.Context) error {
		pods, err := r.Replicas(ctx)
		for _, pod := range pods {
			if pod.DeletionTimestamp != nil {
				return fmt.Errorf("%s is terminating", pod.Name)
			}
		}
		return err
	})
}

func (r *Rig) explain(t testing.TB) {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	for _, args := range []string{
		"get pods,nodes,endpointslices --all-namespaces --output=wide",
		"get endpointslices --namespace=" + Namespace + " --output=yaml",
		"logs --namespace=kube-system --selector=k8s-app=kube-proxy --tail=5",
		"get events --all-namespaces --field-selector=type=Warning",
		"logs --namespace=" + Namespace + " --selector=app.kubernetes.io/component=server --tail=40 --prefix",
	} {
		output, _ := r.Command(ctx, "kubectl", strings.Fields(args)...).CombinedOutput()
		t.Logf("kubectl %s\n%s", args, output)
	}
	// Only the API server knows why a call failed open.
	failures, _ := r.Node(1).Run(ctx, "sh",
		"-c", "grep -h cpjoin.github.io /var/log/pods/*kube-apiserver*/*/*.log | tail -n 10")
	t.Logf("n1's API server on the webhook:\n%s", failures)
	rules, _ := r.Node(1).Run(ctx, "sh", "-c", "nft list map ip kube-proxy service-ips | grep -F "+Name)
	t.Logf("n1's rules for the Service:\n%s", rules)
}

// ContainerID returns what ctr calls a running pod's first container.
func ContainerID(pod *corev1.Pod) string {
	return strings.TrimPrefix(pod.Status.ContainerStatuses[0].ContainerID, "containerd://")
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits for check to pass.
func Eventually(t testing.TB, what string, check func(context.Context) error) {
	t.Helper()
	var last error
	start := time.Now()
	if wait.PollUntilContextTimeout(t.Context(), 300*time.Millisecond, patience, true,
		func(context.Context) (bool, error) {
			ctx, cancel := context.WithTimeout(t.Context(), 15*time.Second)
			defer cancel()
			last = check(ctx)
			return last == nil, nil
		}) != nil {
		t.Fatalf("waiting until %s: %v", what, last)
	}
	if took := time.Since(start); took > 10*time.Second {
		t.Logf("waited %s until %s", took.Round(time.Second), what)
	}
}
