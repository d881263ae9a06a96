//go:build e2e && linux

// Package upgrade times an upgrade beside the documented procedure.
package upgrade

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

const (
	from, to = "1.33.4", "1.34.3"
	rounds   = 3
)

// kubeadm takes no etcd patch step, so the methods that do the same work take none either.
const noEtcdPatch = "--ignore-checks=etcd-version"

// BenchmarkUpgrade upgrades three control-plane nodes and a worker, each time in a new cluster that has the images and
// no workload. `-bench Upgrade/mirror` runs one method, and `-bench Upgrade/mirror/1` one round of it.
func BenchmarkUpgrade(b *testing.B) {
	var documented time.Duration
	b.Run("documented", func(b *testing.B) {
		rig := up(b)
		stagePrograms(b, rig)
		documented, _ = measure(b, rig, func() { upgradeAsDocumented(b, rig) })
	})
	binaries, err := lab.Binaries(b.Context(), to)
	harness.Must(b, err)
	for _, method := range []struct {
		name   string
		mirror bool
		flags  []string
	}{
		{"mirror", true, []string{noEtcdPatch}},
		{"binaries", false, []string{noEtcdPatch, "--binaries", binaries}},
		{"default", true, nil},
	} {
		b.Run(method.name, func(b *testing.B) {
			for round := 1; round <= rounds; round++ {
				b.Run(strconv.Itoa(round), func(b *testing.B) {
					rig, flags := up(b), method.flags
					if method.mirror {
						flags = append([]string{"--mirror", rig.Mirror(b, to)}, flags...)
					}
					upgradeWithPlugin(b, rig, flags, documented)
				})
			}
		})
	}
}

func upgradeWithPlugin(b *testing.B, rig *harness.Rig, flags []string, documented time.Duration) {
	var run *harness.Run
	took, probe := measure(b, rig, func() {
		run = rig.Plugin(b, append([]string{"upgrade", "apply", "v" + to, "--yes"}, flags...)...).Exits(0)
	})
	if probe.Failed > 0 {
		b.Errorf("%d requests failed", probe.Failed)
	}
	b.ReportMetric(float64(run.PeakMemory)/1e6, "peak-MB")
	if documented > 0 {
		b.ReportMetric(documented.Seconds()/took.Seconds(), "times-faster")
	}
}

func up(b *testing.B) *harness.Rig {
	rig := harness.Up(b, lab.Options{
		Version: from, ControlPlanes: 3, Workers: 1, Images: []string{to}, EtcdImages: []string{"3.5.32"},
	})
	rig.DiagnoseOnFailure(b)
	return rig
}

// measure times one upgrade under the probe, and makes sure that it was one.
func measure(b *testing.B, rig *harness.Rig, upgrade func()) (took time.Duration, probe lab.ProbeResult) {
	for b.Loop() {
		if took > 0 {
			b.Fatal("a cluster can be upgraded only once: leave -benchtime at its default")
		}
		stopProbe, began := rig.Probe(b.Context()), time.Now()
		upgrade()
		took, probe = time.Since(began), stopProbe()
	}
	b.Logf("%.1f s; of %d requests, %d failed and %d were slow\n%s",
		took.Seconds(), probe.Total, probe.Failed, probe.Slow,
		strings.Join(probe.Errors[:min(len(probe.Errors), 10)], "\n"))
	expectUpgraded(b, rig)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(took.Seconds(), "s")
	b.ReportMetric(float64(probe.Failed), "failed-requests")
	b.ReportMetric(float64(probe.Slow), "slow-requests")
	return took, probe
}

func expectUpgraded(b *testing.B, rig *harness.Rig) {
	for _, node := range rig.Nodes() {
		rig.Shell(b, node, "/proc/$(pgrep -x kubelet)/exe --version | grep -F v"+to)
		if node <= rig.ControlPlanes() {
			rig.Shell(b, node,
				"cd /etc/kubernetes/manifests; grep -F kube-apiserver:v"+to+
					" kube-apiserver.yaml; grep -F etcd:3.6. etcd.yaml")
		}
	}
}
