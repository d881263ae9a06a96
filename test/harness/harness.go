//go:build e2e && linux

// Package harness runs the built plugin against a lab cluster, as a user would, for end-to-end tests and benchmarks.
package harness

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cpjoin/cpjoin/test/lab"
)

// Rig is a lab cluster and a workstation with the plugin on it.
type Rig struct {
	*lab.Cluster
	// Home is the workstation's home directory.
	Home string
	// PluginKubeconfig is the path of the kubeconfig that the plugin runs with, which is the Operator's.
	// Kubectl, Client and Kubeconfig are the admin's.
	PluginKubeconfig string
	plugin           string
}

// Up builds the plugin and starts a cluster, which goes when the test ends.
func Up(tb testing.TB, options lab.Options) *Rig {
	tb.Helper()
	if err := lab.Available(); err != nil {
		if os.Getenv("CI") == "true" {
			tb.Fatalf("CI must run the end-to-end tests: %v", err)
		}
		tb.Skipf("SKIPPED, no lab: %v", err)
	}
	rig := &Rig{Home: tb.TempDir(), plugin: filepath.Join(tb.TempDir(), "kubectl-cpjoin")}
	build := exec.CommandContext(tb.Context(), "go", "build", "-o", rig.plugin,
		"github.com/cpjoin/cpjoin/cmd/kubectl-cpjoin")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		tb.Fatalf("building the plugin: %v\n%s", err, output)
	}
	var err error
	rig.Cluster, err = lab.Up(tb.Context(), options)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := lab.Down(); err != nil {
			tb.Error(err)
		}
	})
	rig.admitOperator(tb)
	return rig
}

// OtherWorkstation returns the same cluster as seen by someone with another home directory.
func (r *Rig) OtherWorkstation(tb testing.TB) *Rig {
	other := *r
	other.Home = tb.TempDir()
	return &other
}

// Shell runs a script on a node, and returns its output without the last newline. It works in cleanups too.
func (r *Rig) Shell(tb testing.TB, node int, script string) string {
	tb.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	output, err := r.Node(node).Run(ctx, "sh", "-ec", script)
	if err != nil {
		tb.Fatalf("%v\n%s", err, output)
	}
	return strings.TrimSuffix(output, "\n")
}

// Write puts a file on a node.
func (r *Rig) Write(tb testing.TB, node int, path, text string) {
	tb.Helper()
	if err := r.Node(node).WriteFile(context.Background(), path, []byte(text), 0o600); err != nil {
		tb.Fatal(err)
	}
}

// Kubectl runs kubectl on the workstation, and returns its output without the last newline.
func (r *Rig) Kubectl(tb testing.TB, args ...string) string {
	tb.Helper()
	return r.kubectl(tb, "", args)
}

// Apply creates objects, which go when the test ends.
func (r *Rig) Apply(tb testing.TB, manifests string) {
	tb.Helper()
	r.kubectl(tb, manifests, []string{"apply", "-f", "-"})
	tb.Cleanup(func() { r.kubectl(tb, manifests, []string{"delete", "--ignore-not-found", "--wait=false", "-f", "-"}) })
}

func (r *Rig) kubectl(tb testing.TB, stdin string, args []string) string {
	tb.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	var stderr strings.Builder
	cmd := r.Command(ctx, "kubectl", args...)
	// Without a document marker, kubectl takes flow-style YAML for JSON.
	cmd.Stdin, cmd.Stderr = strings.NewReader("---\n"+stdin), &stderr
	output, err := cmd.Output()
	if err != nil {
		tb.Fatalf("kubectl %s: %v\n%s", strings.Join(args, " "), err, stderr.String())
	}
	return strings.TrimSuffix(string(output), "\n")
}

// Eventually waits until the condition returns nil, and fails the test with its last error after five minutes.
func Eventually(tb testing.TB, condition func() error) {
	tb.Helper()
	deadline := time.Now().Add(5 * time.Minute)
	for err := condition(); err != nil; err = condition() {
		if time.Now().After(deadline) {
			tb.Fatalf("still not so: %v", err)
		}
		time.Sleep(250 * time.Millisecond)
	}
}

// Dir makes a directory on the workstation with the given files.
func Dir(tb testing.TB, files map[string]string) string {
	tb.Helper()
	dir := tb.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			tb.Fatal(err)
		}
	}
	return dir
}
