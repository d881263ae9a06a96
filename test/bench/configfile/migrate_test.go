//go:build e2e && linux

// Package configfile_test times the migration of files beside kubeadm's.
package configfile_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cpjoin/cpjoin/pkg/configfile"
	"github.com/cpjoin/cpjoin/test/lab"
)

const kubeadmVersion = "1.34.3"

const head = `apiVersion: kubeadm.k8s.io/v1beta3
kind: InitConfiguration
localAPIEndpoint:
  advertiseAddress: 192.0.2.10
nodeRegistration:
  criSocket: unix:///run/containerd/containerd.sock
  kubeletExtraArgs:
    node-ip: 192.0.2.10
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
---
apiVersion: kubeadm.k8s.io/v1beta3
kind: ClusterConfiguration
kubernetesVersion: v` + kubeadmVersion + `
controlPlaneEndpoint: cp.example.com:6443
networking:
  podSubnet: 10.244.0.0/16
apiServer:
  timeoutForControlPlane: 6m
  extraArgs:
`

// usualSize is that of a usual file, in bytes.
const usualSize = 1500

// config is a file of about that many times the usual size. It grows by arguments, which all need an edit.
func config(times int) []byte {
	text := []byte(head)
	for i := 0; len(text) < times*usualSize; i++ {
		text = fmt.Appendf(text, "    # Why it is set\n    argument-%d: \"value\"\n", i)
	}
	return text
}

// BenchmarkBesideKubeadm runs both programs in turn on the same file, and reports each one's median.
func BenchmarkBesideKubeadm(b *testing.B) {
	if err := lab.Available(); err != nil {
		if os.Getenv("CI") == "true" {
			b.Fatal(err)
		}
		b.Skipf("SKIPPED, so nothing was measured: %v", err)
	}
	binaries, err := lab.Binaries(b.Context(), kubeadmVersion)
	if err != nil {
		b.Fatal(err)
	}
	plugin := filepath.Join(b.TempDir(), "kubectl-cpjoin")
	build := exec.CommandContext(b.Context(), "go", "build", "-o", plugin,
		"github.com/cpjoin/cpjoin/cmd/kubectl-cpjoin")
	if output, err := build.CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, output)
	}

	for _, times := range []int{1, 10, 100} {
		b.Run(fmt.Sprintf("%dx", times), func(b *testing.B) {
			path := filepath.Join(b.TempDir(), "kubeadm.yaml")
			if err := os.WriteFile(path, config(times), 0o600); err != nil {
				b.Fatal(err)
			}
			leaveNetwork(b)
			var ours, theirs []time.Duration
			for b.Loop() {
				ours = append(ours, timeRun(b, plugin, "migrate-config", "-f", path))
				theirs = append(theirs,
					timeRun(b, filepath.Join(binaries, "kubeadm"), "config", "migrate", "--old-config", path))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(medianMilliseconds(ours), "cpjoin-ms")
			b.ReportMetric(medianMilliseconds(theirs), "kubeadm-ms")
		})
	}
}

// BenchmarkScaling leaves out the start of a process, which hides how the work grows.
func BenchmarkScaling(b *testing.B) {
	for _, times := range []int{1, 10, 100, 1000} {
		b.Run(fmt.Sprintf("%dx", times), func(b *testing.B) {
			input := config(times)
			b.SetBytes(int64(len(input)))
			b.ReportAllocs()
			for b.Loop() {
				if result, err := configfile.Migrate("kubeadm.yaml", input); err != nil || !result.Changed {
					b.Fatalf("not migrated: %v", err)
				}
			}
		})
	}
}

// leaveNetwork moves this goroutine, and what it starts, to an empty network namespace.
// The thread stays locked, so it ends with the goroutine.
func leaveNetwork(b *testing.B) {
	runtime.LockOSThread()
	if err := syscall.Unshare(syscall.CLONE_NEWNET); err != nil {
		b.Fatal(err)
	}
}

func timeRun(b *testing.B, program string, args ...string) time.Duration {
	start := time.Now()
	output, err := exec.CommandContext(b.Context(), program, args...).CombinedOutput()
	elapsed := time.Since(start)
	if err != nil || !strings.Contains(string(output), "- name: argument-0") {
		b.Fatalf("%s did not migrate the file: %v\n%s", program, err, output)
	}
	return elapsed
}

func medianMilliseconds(samples []time.Duration) float64 {
	slices.Sort(samples)
	return samples[len(samples)/2].Seconds() * 1000
}
